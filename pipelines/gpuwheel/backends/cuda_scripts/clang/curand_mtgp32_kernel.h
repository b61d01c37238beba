// clang includes this in every file, but only a project that uses cuRAND has it.
#if __has_include_next(<curand_mtgp32_kernel.h>)
#include_next <curand_mtgp32_kernel.h>
#endif
