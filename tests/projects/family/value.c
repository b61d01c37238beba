#include <Python.h>

static PyObject *value(PyObject *self, PyObject *unused) { return PyLong_FromLong(VALUE); }
static PyMethodDef methods[] = {{"value", value, METH_NOARGS, NULL}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "family", NULL, -1, methods};

PyMODINIT_FUNC INIT(void) { return PyModule_Create(&module); }
