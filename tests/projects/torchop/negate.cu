#include <ATen/core/Tensor.h>
#include <ATen/cuda/CUDAContext.h>

__global__ void negate_kernel(float* values) { values[blockIdx.x] = -values[blockIdx.x]; }

at::Tensor negate(const at::Tensor& values) {
    TORCH_CHECK(values.scalar_type() == at::kFloat, "negate takes floats");
    if (!values.is_cuda()) return values.neg();
    at::Tensor result = values.clone();
    auto stream = at::cuda::getCurrentCUDAStream();
    negate_kernel<<<result.numel(), 1, 0, stream>>>(result.data_ptr<float>());
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    return result;
}
