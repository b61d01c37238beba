cmake_minimum_required(VERSION 3.24)
project(layered C)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_library(ENGINE engine PATHS thirdparty/lib REQUIRED)

add_library(sums STATIC src/sums.c)
target_include_directories(sums PRIVATE thirdparty/include)
target_link_libraries(sums PRIVATE ${ENGINE} ${CMAKE_DL_LIBS})

python_add_library(_native MODULE src/native.c WITH_SOABI)
target_link_libraries(_native PRIVATE sums)
install(TARGETS _native DESTINATION layered)
