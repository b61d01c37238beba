#include <Python.h>

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "handmade"};

PyMODINIT_FUNC PyInit_handmade(void) { return PyModule_Create(&definition); }
