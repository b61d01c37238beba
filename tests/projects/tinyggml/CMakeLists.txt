cmake_minimum_required(VERSION 3.24)
project(tinyggml C CXX)

# This changes a struct's layout, so the deps stage has to compile the plugins with it.
add_definitions(-DGGML_MAX_NAME=128)
# gpuwheel has to overrule this.
set(GGML_NATIVE ON CACHE BOOL "" FORCE)
add_subdirectory(vendor/ggml)
target_compile_definitions(ggml-base PUBLIC TINYGGML_LATE_DEFINE)

add_library(tiny SHARED src/tiny.c)
target_link_libraries(tiny PRIVATE ggml)
if(BUILD_SHARED_LIBS)
    set(shared ggml ggml-base)
endif()
# As older releases of llama.cpp do. Repair has to drop it.
install(FILES tinyggml/__init__.py DESTINATION bin RENAME convert.py)
install(TARGETS tiny ${shared} LIBRARY DESTINATION tinyggml/lib RUNTIME DESTINATION tinyggml/lib)
