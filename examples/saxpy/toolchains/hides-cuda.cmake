# A usual line of a cross-compiling toolchain file: look for libraries only under the target's root.
# CUDA is installed elsewhere, so CMake no longer finds it.
set(CMAKE_FIND_ROOT_PATH "${CMAKE_CURRENT_LIST_DIR}")
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
