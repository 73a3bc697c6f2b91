// Only preprocessed, to see that the headers of a usual extension are all there.
#include <torch/all.h>
#include <torch/library.h>
#include <torch/script.h>

#ifdef SAMPLE_HAS_CUDA
#include <c10/cuda/CUDAGuard.h>
#endif
