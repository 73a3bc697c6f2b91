#ifndef KERNELS_H
#define KERNELS_H
#include <stdbool.h>
#include <stdint.h>

#define TAPS 3
typedef double real;

#ifdef __cplusplus
extern "C" {
#endif

/* y += a * x */
int saxpy(int64_t n, float a, const float x[n], float y[n], void *stream);
void matmul(int m, int k, int n, const real a[m][k], const real b[k][n], real c[restrict m][n]);
int smooth(uint8_t n, const int32_t in[n + TAPS - 1], const int32_t taps[TAPS], int32_t out[n], bool fail);
int every(int64_t n, int16_t step, const bool flags[n], bool kept[n / step]);

#ifdef __cplusplus
}
#endif
#endif
