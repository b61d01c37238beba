#include <string>

std::string compute(float a, const float *x, float *y, size_t count) {
#pragma omp parallel for
    for (size_t i = 0; i < count; i++) {
        y[i] += a * x[i];
    }
    return "the CPU";
}
