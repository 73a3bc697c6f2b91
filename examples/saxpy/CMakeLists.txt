cmake_minimum_required(VERSION 3.20)
project(saxpy LANGUAGES C CXX)

# Like PyTorch, it takes CUDA if it finds it, and otherwise carries on with a warning.
set(use_cuda ON)
if(DEFINED ENV{USE_CUDA})
  set(use_cuda $ENV{USE_CUDA})
endif()
option(USE_CUDA "Compile the CUDA kernel" ${use_cuda})

if(USE_CUDA)
  find_package(CUDAToolkit QUIET)
  if(CUDAToolkit_FOUND)
    enable_language(CUDA)
  else()
    message(WARNING "Not compiling with CUDA. Suppress this warning with -DUSE_CUDA=OFF.")
    set(USE_CUDA OFF)
  endif()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
Python_add_library(saxpy MODULE WITH_SOABI src/module.c)
if(USE_CUDA)
  target_sources(saxpy PRIVATE src/kernel.cu)
  target_compile_definitions(saxpy PRIVATE WITH_CUDA)
endif()

install(TARGETS saxpy DESTINATION .)
