# A part of the toolchain file, for the steps that have Vulkan's SDK.
set(Vulkan_GLSLC_EXECUTABLE "${CMAKE_CURRENT_LIST_DIR}/glslc" CACHE STRING "" FORCE)

# ggml's shader generator only starts glslc, and every shader waits for it to be compiled.
if(CMAKE_SOURCE_DIR MATCHES "/ggml-vulkan/vulkan-shaders$")
    set(CMAKE_CXX_FLAGS_RELEASE "-O0 -DNDEBUG" CACHE STRING "")
endif()
