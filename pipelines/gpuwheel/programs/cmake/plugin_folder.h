// ggml looks for plugins in GGML_BACKEND_DIR, beside the executable and in the working directory.
// A wheel's folder is none of those, so the first becomes the folder of libggml itself.
#pragma once
#ifdef __cplusplus
#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <wchar.h>
#include <windows.h>

// In UTF-8, as ggml reads it.
static const char *gpuwheel_plugin_folder() {
    static char folder[4 * 4096];
    HMODULE library;
    wchar_t path[4096];
    DWORD flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    if (GetModuleHandleExA(flags, folder, &library) && GetModuleFileNameW(library, path, 4096)) {
        *wcsrchr(path, L'\\') = L'\0';
        WideCharToMultiByte(CP_UTF8, 0, path, -1, folder, sizeof folder, NULL, NULL);
    }
    return folder;
}

#define GGML_BACKEND_DIR gpuwheel_plugin_folder()
#else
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
#endif
