// For fast maths, clang takes the quick forms of only sin, cos and log. nvcc takes these too.
#ifdef __CLANG_GPU_APPROX_TRANSCENDENTALS__
#define __nv_exp10f __nv_fast_exp10f
#define __nv_expf __nv_fast_expf
#define __nv_log10f __nv_fast_log10f
#define __nv_powf __nv_fast_powf
#define __nv_tanf __nv_fast_tanf
#if CUDA_VERSION >= 12080
extern "C" __device__ float __nv_fast_tanhf(float);
#define __nv_tanhf __nv_fast_tanhf
#endif
#endif
#include_next <__clang_cuda_math.h>
