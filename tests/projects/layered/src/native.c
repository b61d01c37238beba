#include <Python.h>

long sum_of_squares(long n);

static PyObject *squares(PyObject *self, PyObject *n) {
    return PyLong_FromLong(sum_of_squares(PyLong_AsLong(n)));
}
static PyMethodDef methods[] = {{"squares", squares, METH_O, NULL}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_native", NULL, -1, methods};

PyMODINIT_FUNC PyInit__native(void) { return PyModule_Create(&module); }
