context:
  cuda: ${{ cuda_compiler_version != "None" }}

package:
  name: saxpy
  version: "1.0"

source:
  path: ..

build:
  skip: not linux
  string: ${{ "cuda" ~ cuda_compiler_version | replace(".", "") if cuda else "cpu" }}_h${{ hash }}

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - if: cuda
      then: ${{ compiler("cuda") }}
    - asbuilt
    - cmake
    - make
  host:
    - if: cuda
      then: cuda-version ${{ cuda_compiler_version }}.*
    - python
  run:
    - python

tests:
  - python:
      imports:
        - saxpy
  - requirements:
      run:
        - asbuilt
    script:
      - asbuilt audit --conda
