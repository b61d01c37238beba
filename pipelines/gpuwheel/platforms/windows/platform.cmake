# A part of the toolchain file, which makes CMake build for Windows.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_RC_COMPILER x86_64-w64-mingw32-windres)
set(CMAKE_USER_MAKE_RULES_OVERRIDE "${CMAKE_CURRENT_LIST_DIR}/names.cmake")

# Linux's Python runs the build, and an extension is compiled against that of Windows.
file(GLOB gpuwheel_python "$ENV{GPUWHEEL_MOUNT_TARGET}/libs/python3[0-9]*.lib")
if(gpuwheel_python)
    foreach(gpuwheel_prefix Python Python3 PYTHON)
        set(${gpuwheel_prefix}_INCLUDE_DIR "$ENV{GPUWHEEL_MOUNT_TARGET}/include" CACHE PATH "" FORCE)
        set(${gpuwheel_prefix}_LIBRARY "${gpuwheel_python}" CACHE FILEPATH "" FORCE)
        set(${gpuwheel_prefix}_SABI_LIBRARY "$ENV{GPUWHEEL_MOUNT_TARGET}/libs/python3.lib" CACHE FILEPATH "" FORCE)
    endforeach()
endif()

# Vulkan's loader exports the same functions on every system, but for those of its windows.
set(gpuwheel_loader "$ENV{GPUWHEEL_MOUNT_SDK}/lib/libvulkan.so")
if(DEFINED ENV{GPUWHEEL_MOUNT_SDK} AND EXISTS "${gpuwheel_loader}")
    set(Vulkan_LIBRARY "$ENV{GPUWHEEL_MOUNT_TMP}/libvulkan-1.a" CACHE FILEPATH "")
    if(NOT EXISTS "${Vulkan_LIBRARY}")
        execute_process(COMMAND nm --dynamic --defined-only --just-symbols "${gpuwheel_loader}"
            OUTPUT_VARIABLE gpuwheel_names COMMAND_ERROR_IS_FATAL ANY)
        string(REGEX REPLACE "vk[A-Za-z]*(Wayland|Xcb|Xlib)[A-Za-z]*\n" "" gpuwheel_names "${gpuwheel_names}")
        file(WRITE "$ENV{GPUWHEEL_MOUNT_TMP}/vulkan-1.def" "LIBRARY vulkan-1.dll\nEXPORTS\n${gpuwheel_names}")
        execute_process(COMMAND x86_64-w64-mingw32-dlltool -d vulkan-1.def -l libvulkan-1.a
            WORKING_DIRECTORY "$ENV{GPUWHEEL_MOUNT_TMP}" COMMAND_ERROR_IS_FATAL ANY)
    endif()
endif()
