#include <Python.h>
#include <string.h>

#include "kernel.h"

static int get_floats(PyObject *object, Py_buffer *view, int flags) {
  if (PyObject_GetBuffer(object, view, flags | PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) < 0) return 0;
  if (strcmp(view->format, "f") == 0) return 1;
  PyBuffer_Release(view);
  PyErr_SetString(PyExc_TypeError, "x and y must hold 32-bit floats");
  return 0;
}

static PyObject *compute(float a, const float *x, float *y, size_t count) {
#ifdef WITH_CUDA
  if (count && saxpy_has_gpu()) {
    const char *error = saxpy_on_gpu(a, x, y, count);
    return error ? PyErr_Format(PyExc_RuntimeError, "CUDA error: %s", error) : PyUnicode_FromString("cuda");
  }
#endif
  for (size_t index = 0; index < count; index++) y[index] += a * x[index];
  return PyUnicode_FromString("cpu");
}

static PyObject *saxpy(PyObject *module, PyObject *arguments) {
  float a;
  PyObject *x_object, *y_object, *device = NULL;
  Py_buffer x, y;
  if (!PyArg_ParseTuple(arguments, "fOO", &a, &x_object, &y_object) || !get_floats(x_object, &x, 0)) return NULL;
  if (get_floats(y_object, &y, PyBUF_WRITABLE)) {
    if (x.len == y.len) {
      device = compute(a, x.buf, y.buf, (size_t)x.len / sizeof(float));
    } else {
      PyErr_SetString(PyExc_ValueError, "x and y must have the same length");
    }
    PyBuffer_Release(&y);
  }
  PyBuffer_Release(&x);
  return device;
}

static PyMethodDef methods[] = {
    {"saxpy", saxpy, METH_VARARGS, "saxpy(a, x, y): add a * x to y, and return the device that did it."},
    {NULL},
};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "saxpy", NULL, -1, methods};

PyMODINIT_FUNC PyInit_saxpy(void) { return PyModule_Create(&definition); }
