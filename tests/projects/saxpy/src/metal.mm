#import <Metal/Metal.h>

#include <cstring>
#include <stdexcept>
#include <string>

static NSString *const shader =
    @"kernel void saxpy(constant float &a [[buffer(0)]], device const float *x [[buffer(1)]],"
     "                  device float *y [[buffer(2)]], uint i [[thread_position_in_grid]]) {"
     "    y[i] += a * x[i];"
     "}";

std::string compute(float a, const float *x, float *y, size_t count) {
    id<MTLDevice> device = [MTLCopyAllDevices() firstObject];
    if (!device) throw std::runtime_error("no Metal device");
    NSError *error = nil;
    id<MTLLibrary> library = [device newLibraryWithSource:shader options:nil error:&error];
    if (!library) throw std::runtime_error(error.description.UTF8String);
    id<MTLComputePipelineState> pipeline =
        [device newComputePipelineStateWithFunction:[library newFunctionWithName:@"saxpy"] error:&error];
    if (!pipeline) throw std::runtime_error(error.description.UTF8String);

    size_t bytes = count * sizeof(float);
    id<MTLBuffer> xs = [device newBufferWithBytes:x length:bytes options:MTLResourceStorageModeShared];
    id<MTLBuffer> ys = [device newBufferWithBytes:y length:bytes options:MTLResourceStorageModeShared];
    id<MTLCommandBuffer> commands = [[device newCommandQueue] commandBuffer];
    id<MTLComputeCommandEncoder> encoder = [commands computeCommandEncoder];
    [encoder setComputePipelineState:pipeline];
    [encoder setBytes:&a length:sizeof a atIndex:0];
    [encoder setBuffer:xs offset:0 atIndex:1];
    [encoder setBuffer:ys offset:0 atIndex:2];
    [encoder dispatchThreadgroups:MTLSizeMake(count, 1, 1) threadsPerThreadgroup:MTLSizeMake(1, 1, 1)];
    [encoder endEncoding];
    [commands commit];
    [commands waitUntilCompleted];
    std::memcpy(y, ys.contents, bytes);
    return device.name.UTF8String;
}
