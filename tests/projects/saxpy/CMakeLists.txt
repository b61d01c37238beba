cmake_minimum_required(VERSION 3.24)
project(saxpy CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_WINDOWS_EXPORT_ALL_SYMBOLS ON)

# Versioned, so that it reaches the wheel three times, as ggml's libraries do.
add_library(lengths SHARED vendor/lengths/lengths.cpp)
set_target_properties(lengths PROPERTIES VERSION 1.0.0 SOVERSION 1)

add_library(saxpy SHARED src/saxpy.cpp)
target_link_libraries(saxpy PRIVATE lengths)

if(GPUWHEEL_BACKEND STREQUAL "vulkan")
    find_package(Vulkan REQUIRED COMPONENTS glslc)
    add_custom_command(
        OUTPUT saxpy.inc
        COMMAND Vulkan::glslc -mfmt=c -o saxpy.inc ${PROJECT_SOURCE_DIR}/src/saxpy.comp
        DEPENDS src/saxpy.comp)
    target_sources(saxpy PRIVATE src/vulkan.cpp saxpy.inc)
    target_include_directories(saxpy PRIVATE ${PROJECT_BINARY_DIR})
    target_link_libraries(saxpy PRIVATE Vulkan::Vulkan)
elseif(GPUWHEEL_BACKEND STREQUAL "cuda")
    enable_language(CUDA)
    target_sources(saxpy PRIVATE src/cuda.cu)
    if(NOT DEFINED CMAKE_CUDA_RUNTIME_LIBRARY)
        set_target_properties(saxpy PROPERTIES CUDA_RUNTIME_LIBRARY Shared)
    endif()
elseif(GPUWHEEL_BACKEND STREQUAL "metal")
    target_sources(saxpy PRIVATE src/metal.mm)
    target_link_libraries(saxpy PRIVATE "-framework Foundation" "-framework Metal")
elseif(GPUWHEEL_BACKEND STREQUAL "rocm")
    enable_language(HIP)
    target_sources(saxpy PRIVATE src/rocm.hip)
elseif(GPUWHEEL_BACKEND STREQUAL "sycl")
    target_sources(saxpy PRIVATE src/sycl.cpp)
    target_compile_options(saxpy PRIVATE -fsycl)
    target_link_options(saxpy PRIVATE -fsycl)
else()
    target_sources(saxpy PRIVATE src/cpu.cpp)
endif()

option(SAXPY_OPENMP "Use OpenMP on the CPU" OFF)
if(SAXPY_OPENMP)
    find_package(OpenMP REQUIRED)
    target_link_libraries(saxpy PRIVATE OpenMP::OpenMP_CXX)
endif()

install(TARGETS lengths saxpy LIBRARY DESTINATION saxpy/lib RUNTIME DESTINATION saxpy/lib)
