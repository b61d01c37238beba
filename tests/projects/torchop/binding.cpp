#include <torch/csrc/utils/pybind.h>

at::Tensor negate(const at::Tensor& values);

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("negate", &negate); }
