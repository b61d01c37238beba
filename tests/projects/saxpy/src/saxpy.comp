#version 450

layout(local_size_x = 64) in;
layout(push_constant) uniform Arguments { float a; uint count; };
// x, then y.
layout(binding = 0) buffer Data { float values[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < count) {
        values[count + i] += a * values[i];
    }
}
