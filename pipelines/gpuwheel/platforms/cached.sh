# Runs the compile in "$@" through ccache. A compiler's script ends by sourcing this, with `ccache`
# set to that program, and `launcher` to any words that must come before the compiler.
#
# ccache's direct mode knows the files that a compile has read, but not those that it looked for in
# vain. This script adds the names of all that it could find. After a miss, preprocess.py makes the
# result's key, and checks that the folders which were listed here are the ones that were searched.

# CCACHE_DISABLE has another value inside a compile, or if the user has set it. A shell that a
# person works in has no GPUWHEEL_SOURCE_NAMES.
[ "${CCACHE_DISABLE:-}" = unless-wrapped ] && [ -n "${GPUWHEEL_SOURCE_NAMES:-}" ] || exec $launcher "$@"

newline='
'
sdk=${GPUWHEEL_MOUNT_SDK:-$GPUWHEEL_MOUNT_TOOLCHAIN} system=${GPUWHEEL_MOUNT_SYSTEM:-/usr}/bin

# These are the variables that each compiler and its sub-programs read, and that ccache overlooks.
case $1 in
*-gcc | *-g++) variables="${COMPILER_PATH:-} ${GCC_EXEC_PREFIX:-} ${GCC_ROOT:-} ${BINUTILS_ROOT:-}" ;;
*)
    names='NV(CC|VM|LINK|ASM|DISASM|_)|LIBNVVM|CUDAFE|CICC|PTXAS|OCG_|EDG_|(SYSTEM_)?INCLUDES$|USR_INCLUDE|TOP$'
    names=$names'|CCC_|CLANG|LLVM|LLD_|HIP|ROCM|AMD|OFFLOAD_|COMPRESSED_BUNDLE|CONDA_BUILD_SYSROOT'
    names=$names'|INTEL|IC(_|P?X)|IA32|SYCL|NO_OVERRIDE|GCC|COMPILER_PATH|BINUTILS|GPUWHEEL_CPU_FLAGS'
    names=$names'|SDKROOT|TOOLCHAINS|.*_DEPLOYMENT_TARGET|SOURCE_DATE_EPOCH'
    variables=$("$system/awk" -v "names=^_*($names)" \
        'BEGIN { for (name in ENVIRON) if (name ~ names) print name "=" ENVIRON[name] }' |
        LC_ALL=C "$system/sort")
    ;;
esac

# nvcc forces this header in by its bare name, which is looked for in the working folder first.
searched=./cuda_runtime.h option=
for word; do
    case $option:$word in
    # ccache runs no preprocessor on these, and so preprocess.py would never see them.
    *.s | *.i | *.ii | *assembler | *cpp-output) exec $launcher "$@" ;;
    -o:* | -M[FQT]:* | --dependency-*:* | *:-D*) path= ;;
    *:-I?*) path=${word#-I} ;;
    *:-isystem?*) path=${word#-isystem} path=${path#=} ;;
    *:-* | *:@*) path= ;;
    *) path=$word ;;
    esac
    option=$word
    case $path in
    "" | "$GPUWHEEL_MOUNT_TOOLCHAIN"/* | "$sdk"/*) continue ;;
    /*) ;;
    *) path=./$path ;;
    esac
    [ ! -f "$path" ] || path=${path%/*}
    # With the dot, find does not pass over a folder for its own name.
    [ "$path/." -ef / ] || searched=$searched$newline$path/.
done

if [ -n "${GPUWHEEL_DEFERRED:-}" ]; then
    . "$GPUWHEEL_MOUNT_COMPILER/defer.sh"
    defer_object "$@"
fi

# An entry that is to go to another machine is copied to GPUWHEEL_KEEP, even after a hit.
if [ -n "${GPUWHEEL_KEEP:-}" ]; then
    export CCACHE_REMOTE_STORAGE="${CCACHE_REMOTE_STORAGE:-} file:$GPUWHEEL_KEEP/objects" CCACHE_RESHARE=1
fi

export GPUWHEEL_COMPILE="$GPUWHEEL_MOUNT_TMP/compile.$$"
printf '%s\0' "$variables" "$searched" "$@" >"$GPUWHEEL_COMPILE"
[ -z "$launcher" ] || : >"$GPUWHEEL_COMPILE.salt" # An earlier compile may have had this process id.

# Listing the folders needs the locked GNU tools, so a Mac preprocesses every file.
direct=false
if [ -n "${GPUWHEEL_MOUNT_SYSTEM:-}" ]; then
    direct=true
    digest=$({
        printf '%s\0' "$GPUWHEEL_SOURCE_NAMES" "${GPUWHEEL_SDK_DIGEST:-}" "$PWD" "$variables" "$@" "$newline"
        set -f
        IFS=$newline
        exec "$system/find" -L $searched \( $GPUWHEEL_NEVER_INCLUDED \) -prune -o -type f -print 2>/dev/null
    } | LC_ALL=C "$system/sort" | "$system/sha256sum")
    # ccache hashes this variable in direct mode alone. To a compiler, it names a missing folder.
    export OBJCPLUS_INCLUDE_PATH="${OBJCPLUS_INCLUDE_PATH:+$OBJCPLUS_INCLUDE_PATH:}$GPUWHEEL_MOUNT_COMPILER/${digest%% *}"
fi

# The digests of the toolchain and the SDK stand for the compiler. The inode cache ends with the
# step, and spares each hit the hashing of the same system headers.
exec "$ccache" $GPUWHEEL_CCACHE_SETTINGS compiler_check=none "direct_mode=$direct" "inode_cache=$direct" \
    "prefix_command_cpp=$GPUWHEEL_MOUNT_TOOLS/bin/python -IBS $GPUWHEEL_MOUNT_COMPILER/preprocess.py" \
    "prefix_command=$launcher" "$@"
