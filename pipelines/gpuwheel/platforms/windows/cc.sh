#!/bin/sh
# The compiler for Windows that every build system is given. It ends by calling Linux's script.
set -eu
export GPUWHEEL_DRIVER="$GPUWHEEL_MOUNT_TOOLCHAIN/bin/${0##*/}"

for word; do
    case $word in -I"${GPUWHEEL_MOUNT_PYTHON:-none}"/include/python3*)
        echo "gpuwheel: error: the project compiles against Linux's Python. For Windows, an" \
            "extension module has to be built with CMake's FindPython." >&2
        exit 1
        ;;
    esac
done

# Repair bundles gcc's C++ runtime, so that a wheel's DLLs share it. The toolchain has no DLL for
# winpthreads, which libgomp needs, so those two are linked in from a folder that is searched first.
archives=$GPUWHEEL_MOUNT_TMP/archives
if [ ! -d "$archives" ]; then
    mkdir "$archives.$$"
    for name in libgomp.a libpthread.a libwinpthread.a; do
        ln -s "$("$GPUWHEEL_DRIVER" -print-file-name=$name)" "$archives.$$/$name"
    done
    mv -T "$archives.$$" "$archives" 2>/dev/null || true
fi
# The linker orders a DLL's imports by the paths of their libraries. Starting a path with /. makes
# gcc's and Windows' own libraries sort first on every engine.
first=/.$GPUWHEEL_MOUNT_TOOLCHAIN
for gcc_libraries in "$first"/lib/gcc/x86_64-w64-mingw32/*; do :; done
export GPUWHEEL_LINK_FLAGS="-L$archives -L$gcc_libraries -L$first/x86_64-w64-mingw32/sysroot/usr/lib
    -Wl,--no-insert-timestamp
    -Wl,--exclude-libs,libgcc_eh.a:libgomp.a:libpthread.a:libwinpthread.a"
# NVIDIA's tools find device code by the names that MSVC gives its sections, which have 8 letters.
[ -z "${GPUWHEEL_DEVICE_COMPILER:-}" ] || GPUWHEEL_LINK_FLAGS="$GPUWHEEL_LINK_FLAGS -Wl,--disable-long-section-names"

# On Windows, gcc keeps AVX values on a stack that it cannot align for them (gcc bug 54412).
exec "$GPUWHEEL_MOUNT_COMPILER/cc" -Wa,-muse-unaligned-vector-move -Wa,-mbig-obj "$@"
