#!/bin/sh
# nvcc, with the build's architectures, the compiler cache, the locked gcc and compressed code.
set -eu
nvcc=$GPUWHEEL_MOUNT_SDK/bin/nvcc

if [ "${0##*/}" = architectures ]; then
    # --list-gpu-code leaves out those that are tied to one chip or family, such as sm_90a.
    "$nvcc" --help | grep -oE "'(sm|compute)_[0-9]+[af]?'" | tr -d "'"
    exit
fi

if [ "${1:-}" = --through-sccache ]; then
    # preprocess.py leaves a digest of what sccache overlooks. Without one, nothing may be reused.
    shift
    salt=${GPUWHEEL_COMPILE:-}.salt
    [ -s "$salt" ] || salt=/proc/sys/kernel/random/uuid
    SCCACHE_C_CUSTOM_CACHE_BUSTER=$(cat "$salt") exec "$GPUWHEEL_MOUNT_LAUNCHER/bin/sccache" "$@"
fi

[ "${1:-}" = --settled ] ||
    exec "$GPUWHEEL_MOUNT_TOOLS/bin/python" -IBS "$GPUWHEEL_MOUNT_COMPILER/nvcc_arguments.py" "$@"
shift

job=other host=-ccbin=$GPUWHEEL_MOUNT_TOOLCHAIN/bin/${GPUWHEEL_TRIPLE:-x86_64-conda-linux-gnu}-g++
for word; do
    case $word in
    -arch=native | --gpu-architecture=native | *-march=native*)
        echo "gpuwheel: error: the project compiles with $word, so its wheel would run only on" \
            "machines like this one. Turn that off with the project's own option: -D NAME=OFF." >&2
        exit 1
        ;;
    -c | --compile | -dc | --device-c) job=compile ;;
    -ccbin* | --compiler-bindir*) host= ;;
    esac
    # In C++11, nvcc cannot read the headers of the gcc 14 that compiles for Arm.
    case ${GPUWHEEL_TRIPLE:-}:$word in
    aarch64-*:-std=c++11 | aarch64-*:--std=c++11 | aarch64-*:c++11) word=${word%11}14 ;;
    esac
    shift && set -- "$@" "$word"
done

set -- -Xfatbin=-compress-all "$@"
case ${GPUWHEEL_TRIPLE:-}:$job:$PWD in
aarch64-*/CompilerIdCUDA) ;;
# NVIDIA's headers are the same for Arm. Its libraries are in CUDA_HOME, with no device runtime.
aarch64-*:compile:*) set -- -target-dir=x86_64-linux ${host:+"$host"} "$@" && host= ;;
aarch64-*) set -- -target-dir=x86_64-linux ${host:+"-ccbin=$CXX"} "-L$CUDA_HOME/lib" -cudadevrt=none "$@" ;;
esac
case $job:$PWD in
compile:*/CMakeFiles/* | other:*) exec "$nvcc" "$@" ;; # The gcc on the path knows how to link.
esac
ccache=$GPUWHEEL_MOUNT_TOOLCHAIN/bin/ccache launcher=
if [ -n "${GPUWHEEL_MOUNT_LAUNCHER:-}" ]; then
    # Behind ccache, sccache keeps each architecture's code, for when the list of them changes.
    export SCCACHE_DIR="$CCACHE_DIR/sccache" SCCACHE_CACHE_SIZE=5G SCCACHE_DIRECT=false \
        SCCACHE_SERVER_UDS="$TMPDIR/s" SCCACHE_IDLE_TIMEOUT=0
    # A server that a compile started would keep ccache's pipes open for ever.
    if mkdir "$TMPDIR/sccache.starting" 2>/dev/null; then
        "$GPUWHEEL_MOUNT_LAUNCHER/bin/sccache" --start-server </dev/null >/dev/null 2>&1 || true
        : >"$TMPDIR/sccache.started"
    fi
    until [ -e "$TMPDIR/sccache.started" ]; do sleep 0.05; done
    [ ! -S "$SCCACHE_SERVER_UDS" ] || launcher="$GPUWHEEL_MOUNT_COMPILER/nvcc --through-sccache"
fi
set -- "$nvcc" ${host:+"$host"} \
    "-Xcompiler=-ffile-prefix-map=$GPUWHEEL_MOUNT_SRC=/src" \
    "-Xcompiler=-ffile-prefix-map=$GPUWHEEL_MOUNT_BUILD=/build" \
    "$@"
. "$GPUWHEEL_MOUNT_COMPILER/cached.sh"
