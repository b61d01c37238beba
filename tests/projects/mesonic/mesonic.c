#include <Python.h>

static PyObject *times(PyObject *self, PyObject *n) { return PyLong_FromLong(FACTOR * PyLong_AsLong(n)); }
static PyMethodDef methods[] = {{"times", times, METH_O, NULL}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "mesonic", NULL, -1, methods};

PyMODINIT_FUNC PyInit_mesonic(void) { return PyModule_Create(&module); }
