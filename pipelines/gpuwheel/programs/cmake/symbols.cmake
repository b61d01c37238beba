# Runs inside ggml. Gives its symbols a version named after the package, so that they never bind
# to another wheel's ggml, even one that was loaded with RTLD_GLOBAL.
if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
    file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/gpuwheel.map" "${GPUWHEEL_SYMBOL_VERSION} { global: *; };\n")
    foreach(kind SHARED MODULE)
        string(APPEND CMAKE_${kind}_LINKER_FLAGS
            " -Wl,--version-script=${CMAKE_CURRENT_BINARY_DIR}/gpuwheel.map")
    endforeach()
endif()
