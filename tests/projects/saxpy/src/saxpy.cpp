#include <cstdio>
#include <stdexcept>
#include <string>

void require_equal_lengths(size_t x, size_t y);
// Returns the name of the device that it ran on.
std::string compute(float a, const float *x, float *y, size_t count);

// Leaves the device's name in `text`, or the error if it returns false.
extern "C" bool saxpy(float a, const float *x, size_t xs, float *y, size_t ys, char *text, size_t room) {
    try {
        require_equal_lengths(xs, ys);
        std::snprintf(text, room, "%s", compute(a, x, y, xs).c_str());
        return true;
    } catch (const std::exception &error) {
        std::snprintf(text, room, "%s", error.what());
        return false;
    }
}
