# Runs inside a ggml that loads plugins. Makes it look for them in its own folder.
set(GPUWHEEL_PLUGIN_HEADER "${CMAKE_CURRENT_LIST_DIR}/plugin_folder.h")
if(MSVC)
    cmake_language(DEFER CALL target_compile_options ggml PRIVATE "/FI${GPUWHEEL_PLUGIN_HEADER}")
else()
    cmake_language(DEFER CALL target_compile_options ggml PRIVATE "SHELL:-include ${GPUWHEEL_PLUGIN_HEADER}")
endif()
