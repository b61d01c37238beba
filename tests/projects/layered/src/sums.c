#include "engine.h"

long sum_of_squares(long n) { return n ? engine_square(n) + sum_of_squares(n - 1) : 0; }
