#!/bin/sh
# The compiler that every build system is given, as cc, c++, gcc and g++, or as Arm's gcc and g++.
# Flags added here survive whatever a project does to CFLAGS and LDFLAGS.
set -eu

case ${0##*/} in
aarch64-*) triple=aarch64-conda-linux-gnu libraries=$(echo "$GPUWHEEL_MOUNT_TOOLCHAIN/lib/gcc/$triple"/*) ;;
*) triple=x86_64-conda-linux-gnu libraries=$GPUWHEEL_MOUNT_TOOLCHAIN/lib ;;
esac
case $0 in
*++) gcc=$GPUWHEEL_MOUNT_TOOLCHAIN/bin/$triple-g++ ;;
*) gcc=$GPUWHEEL_MOUNT_TOOLCHAIN/bin/$triple-gcc ;;
esac
# A backend's script names its own compiler here, so that it gets the same cache and libraries.
driver=${GPUWHEEL_DRIVER:-$gcc}
unset GPUWHEEL_DRIVER

. "$GPUWHEEL_MOUNT_COMPILER/read_arguments.sh"

if [ $job = link ] && [ -n "${GPUWHEEL_LINK_FLAGS:-}" ]; then
    # The script of a compiler for another system sets its own flags for linking.
    set -- $GPUWHEEL_LINK_FLAGS "$@"
elif [ $job = link ]; then
    # conda's specs write the toolchain's path into every RPATH, so gcc's built-in specs are used.
    overrides=$GPUWHEEL_MOUNT_TMP/$triple
    if [ ! -d "$overrides" ]; then
        mkdir "$overrides.$$"
        "$gcc" -dumpspecs >"$overrides.$$/specs"
        # Where the toolchain stage has prepared no libstdc++, gcc's own is linked in whole.
        echo 'INPUT(-l:libstdc++.a)' >"$overrides.$$/libstdc++.so"
        # The newer arithmetic functions of libgcc_s are linked in too. The unwinder stays shared:
        # an exception can only cross libraries that use the same one.
        echo 'GROUP(-lgcc libgcc_s.so.1)' >"$overrides.$$/libgcc_s.so"
        mv -T "$overrides.$$" "$overrides" 2>/dev/null || true
    fi
    set -- "-B$overrides/" "-L$GPUWHEEL_MOUNT_COMPILER/$triple" "-L$overrides" \
        -Wl,--exclude-libs,libstdc++.a:libstdc++-newer.a -Wl,--gc-sections "$@"
    # CMake writes a library's folder into the RPATH, unless the compiler searches it anyway.
    set -- "$@" ${GPUWHEEL_MOUNT_SDK:+"-L$GPUWHEEL_MOUNT_SDK/lib"}
    # To link a program, the linker must also find what its libraries need, such as libgomp.
    set -- "$@" "-Wl,-rpath-link,${GPUWHEEL_MOUNT_SDK:+$GPUWHEEL_MOUNT_SDK/lib:}$libraries"
fi

# An assembly file that says nothing of the stack would make it executable, and glibc 2.41 refuses
# to load such a library. What a file does say stands, and the check judges it.
for word; do
    case $job:${GPUWHEEL_LINK_FLAGS:-}:$word in
    compile::*.[sS] | compile::*.sx) grep -qs GNU-stack -- "$word" || set -- -Wa,--noexecstack "$@" ;;
    esac
done

# The host engine's paths differ from machine to machine, and must not reach __FILE__.
set -- "$driver" \
    "-ffile-prefix-map=$GPUWHEEL_MOUNT_SRC=/src" \
    "-ffile-prefix-map=$GPUWHEEL_MOUNT_BUILD=/build" \
    "-ffile-prefix-map=$GPUWHEEL_MOUNT_TOOLCHAIN=/toolchain" \
    ${GPUWHEEL_CPU_FLAGS:-} \
    "$@"

# CMake's probes have random paths, and would only ever miss the cache.
case $job:$PWD in
compile:*/CMakeFiles/*) exec "$@" ;;
compile:*) ;;
link:*)
    [ -n "${GPUWHEEL_DEFERRED:-}" ] || exec "$@"
    PYTHONPATH=$GPUWHEEL_MOUNT_PROGRAM exec "$GPUWHEEL_MOUNT_TOOLS/bin/python" -PSm gpuwheel.programs.shard.link "$@"
    ;;
*) exec "$@" ;;
esac
ccache=$GPUWHEEL_MOUNT_TOOLCHAIN/bin/ccache launcher=
. "$GPUWHEEL_MOUNT_COMPILER/cached.sh"
