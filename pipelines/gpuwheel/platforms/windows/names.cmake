# A DLL gets the name that MSVC would give it, which is the one that Python code looks for.
set(CMAKE_SHARED_LIBRARY_PREFIX "")
set(CMAKE_SHARED_MODULE_PREFIX "")
