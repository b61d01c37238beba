# CMake reads this after its own rules for nvcc. It makes the target's g++ link what has CUDA in it.
set(CMAKE_CUDA_HOST_LINK_LAUNCHER "$ENV{CXX}")
set(CMAKE_CUDA_HOST_IMPLICIT_LINK_DIRECTORIES "$ENV{CUDA_HOME}/lib")
set(CMAKE_CUDA_HOST_IMPLICIT_LINK_LIBRARIES "")
set(__IMPLICIT_LINKS " -L$ENV{CUDA_HOME}/lib")
set(CMAKE_CUDA_RUNTIME_LIBRARY_LINK_OPTIONS_SHARED "${CUDA_cudart_LIBRARY}")
set(CMAKE_CUDA_RUNTIME_LIBRARY_LINK_OPTIONS_STATIC "${CUDA_cudart_static_LIBRARY}")
if(NOT WIN32)
    list(APPEND CMAKE_CUDA_RUNTIME_LIBRARY_LINK_OPTIONS_STATIC rt pthread dl)
    return()
endif()

# The rules so far are MSVC's. Those that are unset get CMake's defaults, which are for gcc.
foreach(gpuwheel_rule COMPILE_OBJECT CREATE_STATIC_LIBRARY DEVICE_LINK_LIBRARY DEVICE_LINK_EXECUTABLE
        LINKER_SUPPORTS_PDB USING_LINKER_MODE USING_LINKER_SYSTEM)
    unset(CMAKE_CUDA_${gpuwheel_rule})
endforeach()
foreach(gpuwheel_kind MultiThreaded MultiThreadedDLL MultiThreadedDebug MultiThreadedDebugDLL)
    set(CMAKE_CUDA_COMPILE_OPTIONS_MSVC_RUNTIME_LIBRARY_${gpuwheel_kind} "")
endforeach()
foreach(gpuwheel_kind Embedded ProgramDatabase EditAndContinue)
    set(CMAKE_CUDA_COMPILE_OPTIONS_MSVC_DEBUG_INFORMATION_FORMAT_${gpuwheel_kind} "")
endforeach()
set(CMAKE_CUDA_FLAGS_INIT "")
set(CMAKE_CUDA_FLAGS_DEBUG_INIT "-g")
set(CMAKE_CUDA_FLAGS_RELEASE_INIT "-O3 -DNDEBUG")
set(CMAKE_CUDA_FLAGS_RELWITHDEBINFO_INIT "-O2 -g -DNDEBUG")
set(CMAKE_CUDA_FLAGS_MINSIZEREL_INIT "-O1 -DNDEBUG")

set(gpuwheel_link "<LINK_FLAGS> -o <TARGET> -Wl,--out-implib,<TARGET_IMPLIB> <OBJECTS> <LINK_LIBRARIES>")
set(CMAKE_CUDA_LINK_EXECUTABLE "$ENV{CXX} ${gpuwheel_link}${__IMPLICIT_LINKS}")
set(CMAKE_CUDA_CREATE_SHARED_LIBRARY "$ENV{CXX} -shared ${gpuwheel_link}${__IMPLICIT_LINKS}")
set(CMAKE_CUDA_CREATE_SHARED_MODULE
    "$ENV{CXX} -shared <LINK_FLAGS> -o <TARGET> <OBJECTS> <LINK_LIBRARIES>${__IMPLICIT_LINKS}")
