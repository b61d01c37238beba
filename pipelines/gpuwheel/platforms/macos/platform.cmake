# A part of the toolchain file. Apple's frameworks are on CMake's system path, and so is Homebrew,
# whose libraries are for this Mac's own macOS.
set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH ON CACHE STRING "" FORCE)
set(CMAKE_IGNORE_PREFIX_PATH /opt/homebrew /opt/local /usr/local /sw)
