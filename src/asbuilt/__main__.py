from asbuilt.cli import main

main()
