#include_next <__clang_cuda_runtime_wrapper.h>
#ifdef _WIN32
// libcu++ names this function unless the compiler is MSVC. Windows lacks it, so a call fails to link.
extern "C" void *aligned_alloc(size_t, size_t);
#endif
