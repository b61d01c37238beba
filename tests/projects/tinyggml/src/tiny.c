#include "ggml-backend.h"

void tiny_init(void) {
    ggml_backend_load_all();
}

size_t tiny_tensor_overhead(void) {
    return ggml_tensor_overhead();
}
