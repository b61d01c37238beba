# Runs inside ggml. That of early 2025 insists on git, though only to ask for a build number that an
# sdist does not have either.
file(STRINGS "${CMAKE_CURRENT_SOURCE_DIR}/CMakeLists.txt" gpuwheel_insists REGEX "find_program.GIT_EXE.*REQUIRED")
if(gpuwheel_insists)
    find_program(GIT_EXE true)
endif()
