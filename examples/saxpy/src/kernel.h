#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

int saxpy_has_gpu(void);

/* Returns NULL, or CUDA's description of what went wrong. */
const char *saxpy_on_gpu(float a, const float *x, float *y, size_t count);

#ifdef __cplusplus
}
#endif
