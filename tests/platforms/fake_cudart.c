// NVIDIA's runtime for Windows, with memory for a GPU. It does the work of the test project's kernel
// from a launch's arguments, so a right answer shows that clang's code passes them as Windows does.
#include <stdlib.h>
#include <string.h>

typedef struct { unsigned x, y, z; } dim3;
static dim3 pushed[2];
static const void *kernel;

void **__cudaRegisterFatBinary(const struct { int magic, version; const unsigned *code; } *wrapper) {
    if (wrapper->magic != 0x466243b1 || *wrapper->code != 0xba55ed50) abort();
    return malloc(8);
}
void __cudaRegisterFatBinaryEnd(void **handle) {}
void __cudaUnregisterFatBinary(void **handle) {}
void __cudaRegisterFunction(void **handle, const void *host, const char *device, const char *name) {
    if (!strcmp(name, "_Z12multiply_addfPKfPfy")) kernel = host;
}
int __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, void *stream) {
    pushed[0] = grid, pushed[1] = block;
    return shared || stream;
}
int __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, void **stream) {
    *grid = pushed[0], *block = pushed[1], *shared = 0, *stream = 0;
    return 0;
}
int cudaLaunchKernel(const void *host, dim3 grid, dim3 block, void **given, size_t shared, void *stream) {
    float a = *(float *)given[0], *x = *(float **)given[1], *y = *(float **)given[2];
    if (host != kernel || grid.y * grid.z * block.y * block.z != 1 || shared || stream) abort();
    for (size_t i = 0; i < grid.x * block.x && i < *(size_t *)given[3]; i++) y[i] += a * x[i];
    return 0;
}
int cudaGetDeviceProperties_v2(char *name, int device) { return !strcpy(name, "an imitation"); }
int cudaMalloc(void **memory, size_t size) { return !(*memory = malloc(size)); }
int cudaMemcpy(void *to, const void *from, size_t size, int kind) { return !memcpy(to, from, size); }
int cudaFree(void *memory) { return 0; }
int cudaGetLastError(void) { return 0; }
const char *cudaGetErrorString(int error) { return "an error"; }
