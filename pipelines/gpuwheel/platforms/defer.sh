# In a shard, a compiler's script sources this to write a compile down and not run it. The shard
# later runs its own share of them (programs/shard). The arguments are in "$@".

# Usage: defer OUTPUT COMMAND... It sets `record` to the file that it has written.
defer() {
    record=$("$GPUWHEEL_MOUNT_SYSTEM/bin/mktemp" "$GPUWHEEL_DEFERRED/XXXXXXXXXX")
    { printf '%s\0' "$PWD" $# "$@" && "$GPUWHEEL_MOUNT_SYSTEM/bin/env" -0; } >"$record"
}

# Ends the script with an empty object file in place of the real one, unless the answer matters now.
defer_object() {
    output= option=
    for word; do
        case $option:$word in
        # A build system learns from these whether something compiles.
        *:-E | *:-S | *conftest* | *meson-private/* | *:"$GPUWHEEL_MOUNT_TMP"/*.[co]*) return ;;
        -o:* | --output-file:*) output=$word ;;
        *:-o?*.o | *:-o?*.obj) output=${word#-o} ;;
        esac
        option=$word
    done
    case $output in *.o | *.obj) ;; *) return ;; esac
    case $1 in
    *-gcc | *-g++) assembler=$1 ;;
    *) assembler=$GPUWHEEL_MOUNT_TOOLCHAIN/bin/${GPUWHEEL_TRIPLE:-x86_64-conda-linux-gnu}-gcc ;;
    esac
    defer "$output" /bin/sh -euc 'ccache=$1 launcher=$2; shift 2; . "$GPUWHEEL_MOUNT_COMPILER/cached.sh"' \
        sh "$ccache" "$launcher" "$@"
    # The text survives in archives and libraries, where programs/shard/link.py looks for it.
    echo ".ident \"gpuwheel placeholder ${record##*/}\"" | "$assembler" -c -x assembler -o "$output" -
    exit
}
