set -euo pipefail

architectures=
[ "$cuda_compiler_version" = None ] || architectures="-t sm80-sm90-ptx90"
variables=$(asbuilt env --conda $architectures --profile cmake)
eval "$variables"

asbuilt watch --conda $architectures -- cmake -S . -B build-conda $CMAKE_ARGS -DPython_EXECUTABLE="$PYTHON"
asbuilt watch --conda $architectures -- cmake --build build-conda
cmake --install build-conda --prefix "$SP_DIR"
asbuilt audit --conda $architectures
