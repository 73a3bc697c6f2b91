#include "kernels.h"

int saxpy(int64_t n, float a, const float x[n], float y[n], void *stream) {
  for (int64_t i = 0; i < n; i++) y[i] += a * x[i];
  return stream != 0;
}

void matmul(int m, int k, int n, const real a[m][k], const real b[k][n], real c[restrict m][n]) {
  for (int i = 0; i < m; i++)
    for (int j = 0; j < n; j++) {
      c[i][j] = 0;
      for (int l = 0; l < k; l++) c[i][j] += a[i][l] * b[l][j];
    }
}

int smooth(uint8_t n, const int32_t in[n + TAPS - 1], const int32_t taps[TAPS], int32_t out[n], bool fail) {
  for (int i = 0; i < n; i++) out[i] = in[i] * taps[0] + in[i + 1] * taps[1] + in[i + 2] * taps[2];
  return fail ? 7 : 0;
}

int every(int64_t n, int16_t step, const bool flags[n], bool kept[n / step]) {
  for (int64_t i = 0; i < n / step; i++) kept[i] = flags[i * step];
  return 0;
}
