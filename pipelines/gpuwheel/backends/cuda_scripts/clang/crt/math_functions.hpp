// For Windows, NVIDIA's file defines what MSVC's library lacks. MinGW's has it all, as Linux's does.
#ifdef _WIN32
extern "C" int __isinf(double), __isinff(float), __isinfl(long double);
#pragma push_macro("_WIN32")
#undef _WIN32
#include_next <crt/math_functions.hpp>
#pragma pop_macro("_WIN32")
#else
#include_next <crt/math_functions.hpp>
#endif
