# A part of the toolchain file. The SDKs bring ccache, and `toolchain-packages` can.
find_program(GPUWHEEL_CCACHE ccache.exe)
if(GPUWHEEL_CCACHE)
    foreach(gpuwheel_language C CXX CUDA)
        set(CMAKE_${gpuwheel_language}_COMPILER_LAUNCHER "${GPUWHEEL_CCACHE}")
    endforeach()
endif()
