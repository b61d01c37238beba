#!/bin/sh
# Many projects put any ccache that they find before the compiler. Ours call it themselves, and one
# outside them would see neither the real compiler nor the flags that they add.
case ${1:-} in
"$GPUWHEEL_MOUNT_COMPILER"/* | cc | c++ | gcc | g++ | nvcc) exec "$@" ;;
esac
exec "$GPUWHEEL_MOUNT_TOOLCHAIN/bin/ccache" "$@"
