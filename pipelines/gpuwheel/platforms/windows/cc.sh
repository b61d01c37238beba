#!/bin/sh
# The compiler for Windows that every build system is given. Flags added here survive whatever a
# project does to CFLAGS and LDFLAGS.
set -eu
gcc=$GPUWHEEL_MOUNT_TOOLCHAIN/bin/${0##*/}

job=query
for word; do
    case $word in
    -march=native | -mcpu=native | -mtune=native)
        echo "gpuwheel: error: the project compiles with $word, so its wheel would run only on" \
            "CPUs like this one. Turn that off with the project's own option: -D NAME=OFF." >&2
        exit 1
        ;;
    -I"${GPUWHEEL_MOUNT_PYTHON:-none}"/include/python3*)
        echo "gpuwheel: error: the project compiles against Linux's Python. For Windows, an" \
            "extension module has to be built with CMake's FindPython." >&2
        exit 1
        ;;
    -c | -E | -S) job=compile ;;
    -o*) [ $job = compile ] || job=link ;;
    esac
done

if [ $job = link ]; then
    # Windows has none of gcc's libraries, and ctypes or ggml may load a DLL in a way that would not
    # find a bundled one. So they are linked in: the linker takes the first folder that has each.
    archives=$GPUWHEEL_MOUNT_TMP/archives
    if [ ! -d "$archives" ]; then
        mkdir "$archives.$$"
        for name in libgomp.a libpthread.a libwinpthread.a; do
            ln -s "$("$gcc" -print-file-name=$name)" "$archives.$$/$name"
        done
        mv -T "$archives.$$" "$archives" 2>/dev/null || true
    fi
    # The linker orders a DLL's imports by their libraries' paths. With /. those of Windows come
    # first on every engine.
    set -- "-L$archives" "-L/.$GPUWHEEL_MOUNT_TOOLCHAIN/x86_64-w64-mingw32/sysroot/usr/lib" \
        -static-libgcc -static-libstdc++ -Wl,--no-insert-timestamp \
        -Wl,--exclude-libs,libgcc_eh.a:libgomp.a:libpthread.a:libwinpthread.a "$@"
fi

# On Windows, gcc keeps AVX values on a stack that it cannot align for them (gcc bug 54412).
set -- "$gcc" -Wa,-muse-unaligned-vector-move -Wa,-mbig-obj \
    "-ffile-prefix-map=$GPUWHEEL_MOUNT_SRC=/src" \
    "-ffile-prefix-map=$GPUWHEEL_MOUNT_BUILD=/build" \
    "-ffile-prefix-map=$GPUWHEEL_MOUNT_TOOLCHAIN=/toolchain" \
    ${GPUWHEEL_CPU_FLAGS:-} \
    "$@"

# CMake's probes have random paths, and would only ever miss the cache.
case $job:$PWD in
compile:*/CMakeFiles/*) exec "$@" ;;
compile:*) exec ccache "$@" ;;
*) exec "$@" ;;
esac
