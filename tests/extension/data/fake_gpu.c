/* Stands in for a GPU: PyTorch's CUDA calls, and a driver that notes where each kernel is launched. */
#include <stdint.h>
#include <string.h>

static intptr_t stream, current, launched_on, launched_in;

int set_stream(int value) { return stream = value; }
int launch_stream(void) { return launched_on; }
int launch_context(void) { return launched_in; }

int aoti_torch_get_current_cuda_stream(int device, intptr_t *found) { *found = stream; return 0; }
int aoti_torch_create_cuda_guard(int device, void **guard) { *guard = &stream; return 0; }
int aoti_torch_delete_cuda_guard(void *guard) { return 0; }

int on_stream(int64_t n, float y[], void *given) { y[0] = (intptr_t)given; return 0; }
int no_stream(int64_t n, float y[]) { y[0] = 5; return 0; }

static int succeed(void) { return 0; }
static int retain(intptr_t *context, int device) { *context = 77; return 0; }
static int push(intptr_t context) { current = context; return 0; }
static int load(void **module) { *module = &stream; return 0; }
static int launch(void *f, int a, int b, int c, int d, int e, int g, int shared, intptr_t on) {
  launched_on = on, launched_in = current;
  return 0;
}

void *halide_cuda_get_symbol(void *user_context, const char *name) {
  if (!strcmp(name, "cuDevicePrimaryCtxRetain")) return retain;
  if (strstr(name, "cuCtxPushCurrent")) return push;
  if (strstr(name, "cuModuleLoadData") || !strcmp(name, "cuModuleGetFunction")) return load;
  return strcmp(name, "cuLaunchKernel") ? (void *)succeed : (void *)launch;
}
