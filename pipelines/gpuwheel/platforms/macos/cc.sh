#!/bin/sh
# The compiler that every build system is given, as cc and c++.
set -eu

case $0 in
*++) clang=/usr/bin/clang++ ;;
*) clang=/usr/bin/clang ;;
esac

job=query
for word; do
    case $word in
    -march=native | -mcpu=native | -mtune=native)
        echo "gpuwheel: error: the project compiles with $word, so its wheel would run only on" \
            "CPUs like this one. Turn that off with the project's own option: -D NAME=OFF." >&2
        exit 1
        ;;
    -c | -E | -S) job=compile ;;
    -o*) [ $job = compile ] || job=link ;;
    esac
done

set -- "-ffile-prefix-map=$GPUWHEEL_MOUNT_SRC=/src" "-ffile-prefix-map=$GPUWHEEL_MOUNT_BUILD=/build" \
    ${GPUWHEEL_CPU_FLAGS:-} "$@"

case $job:$PWD in
# Repair gives libraries longer names, and needs room for them.
link:*) exec "$clang" -Wl,-headerpad_max_install_names "$@" ;;
compile:*/CMakeFiles/* | query:*) ;;
# Vulkan's SDK brings ccache, and `toolchain-packages` can. Apple's clang is a stub for the real one.
*) command -v ccache >/dev/null && CCACHE_EXTRAFILES=$GPUWHEEL_MOUNT_COMPILER/version exec ccache "$clang" "$@" ;;
esac
exec "$clang" "$@"
