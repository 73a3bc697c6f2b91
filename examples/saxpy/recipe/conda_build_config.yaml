cuda_compiler_version:
  - None
  - "13.0"
cuda_compiler:
  - cuda-nvcc
c_compiler_version:
  - "14"
cxx_compiler_version:
  - "14"
c_stdlib:
  - sysroot
c_stdlib_version:
  - "2.28"
python:
  - "3.12"
