// ggml looks for plugins in GGML_BACKEND_DIR, beside the executable and in the working directory.
// A wheel's folder is none of those, so the first becomes the folder of libggml itself.
#pragma once
#ifdef __cplusplus
#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static char gpuwheel_plugin_folder[PATH_MAX];

// At load time, since the library's path may be relative to a working directory that changes.
__attribute__((constructor(101))) static void gpuwheel_find_plugin_folder() {
    Dl_info library;
    if (dladdr(gpuwheel_plugin_folder, &library) && realpath(library.dli_fname, gpuwheel_plugin_folder)) {
        *strrchr(gpuwheel_plugin_folder, '/') = '\0';
    }
}

#define GGML_BACKEND_DIR static_cast<const char *>(gpuwheel_plugin_folder)
#endif
