# A part of the toolchain file. CMake identifies nvcc by a program for the build machine, so a cross
# build has to tell it where the target's libraries are, and how to link them.
if(NOT DEFINED ENV{GPUWHEEL_TRIPLE})
    return()
endif()
set(CMAKE_USER_MAKE_RULES_OVERRIDE_CUDA "${CMAKE_CURRENT_LIST_DIR}/cross_rules.cmake")
set(CMAKE_AR "$ENV{GPUWHEEL_MOUNT_TOOLCHAIN}/bin/$ENV{GPUWHEEL_TRIPLE}-ar" CACHE FILEPATH "")

file(GLOB gpuwheel_libraries "$ENV{CUDA_HOME}/lib/*.so" "$ENV{CUDA_HOME}/lib/*.a")
foreach(gpuwheel_library IN LISTS gpuwheel_libraries)
    string(REGEX REPLACE "^.*/lib([^./]+)[^/]*$" "\\1" gpuwheel_name "${gpuwheel_library}")
    string(REGEX REPLACE "^cuda$" "cuda_driver" gpuwheel_name "${gpuwheel_name}")
    string(REGEX REPLACE "^nvidia-ml$" "nvml" gpuwheel_name "${gpuwheel_name}")
    set(CUDA_${gpuwheel_name}_LIBRARY "${gpuwheel_library}" CACHE FILEPATH "")
endforeach()
set(CUDA_CUDART "${CUDA_cudart_LIBRARY}" CACHE FILEPATH "")
# This keeps that folder out of every RPATH.
list(APPEND CMAKE_PLATFORM_IMPLICIT_LINK_DIRECTORIES "$ENV{CUDA_HOME}/lib")

if(CMAKE_SYSTEM_NAME STREQUAL "Windows")
    # CMake takes nvcc on Windows for a sign of MSVC, whose settings would replace MinGW's for every
    # language. This is the guard of the file that has them, and the one macro that it then needs.
    set(__WINDOWS_MSVC 1)
    macro(__windows_compiler_msvc_enable_rc)
    endmacro()
endif()
