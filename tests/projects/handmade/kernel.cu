__global__ void negate(float* values) { values[threadIdx.x] = -values[threadIdx.x]; }

extern "C" void negate_on_device(float* values, int count) { negate<<<1, count>>>(values); }
