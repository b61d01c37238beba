#!/bin/sh
# glslc, with a cache: ggml compiles some two thousand shaders, and ccache knows none of them.
set -euf
glslc=$GPUWHEEL_MOUNT_SDK/bin/glslc

output= depends= option= asks= searches=
for word; do
    case $option:$word in
    -o:*) output=$word ;;
    -MF:*) depends=$word ;;
    *:-MD) asks=yes ;;
    *:-I*) searches=yes ;;
    *:-M*[!DF] | *:-M | *:-E | *:-c | *:-S | *:@* | *:- | *:-flimit-file*) exec "$glslc" "$@" ;;
    esac
    option=$word
done
case $output:$asks:$depends in
:* | -:* | *:yes:) exec "$glslc" "$@" ;;
esac

# A shard's placeholder is one word, in the form that was asked for. CMake's probes need the answer.
case ${GPUWHEEL_DEFERRED:+deferred}:$PWD:$output in
*/CMakeFiles/*) ;;
deferred:*)
    . "$GPUWHEEL_MOUNT_COMPILER/defer.sh"
    defer "$output" "$0" "$@"
    case " $* " in *" -mfmt=c "*) echo '{0}' ;; *) echo '0x0' ;; esac >"$output"
    [ -z "$depends" ] || echo "$output:" >"$depends"
    exit
    ;;
esac

# Prints the files that the compile would read, which takes only the preprocessor.
list_sources() {
    option=
    for word; do
        shift
        case $option:$word in
        -o:* | -MF:* | *:-o | *:-MF | *:-MD | *:-mfmt=*) ;;
        *) set -- "$@" "$word" ;;
        esac
        option=$word
    done
    "$glslc" -M "$@"
}

# With no -I, an include has only one place to be, and no new file can shadow it.
found=
[ -z "$searches" ] || found=$(list_sources "$@" 2>/dev/null) || exec "$glslc" "$@"
key=$(printf '%s\0' "$PWD" "$GPUWHEEL_SDK_DIGEST" "$found" "$@" | sha256sum)
name=shaders/${key%% *}
slot=$CCACHE_DIR/$name

# The list has the hashes of the sources and of the results, so another build cannot mix them up.
restore() {
    [ -f "$1.list" ] && cp "$1.spv" "$output" && { [ -z "$depends" ] || cp "$1.d" "$depends"; } &&
        sha256sum --status --strict --check "$1.list"
}
# Usage: copy SLOT CACHE. See cached.sh for `received` and GPUWHEEL_KEEP.
copy() {
    [ -z "$2" ] || { mkdir -p "$2/shaders" && cp "$1.spv" ${depends:+"$1.d"} "$1.list" "$2/shaders"; } || true
}
if restore "$slot" 2>/dev/null; then
    copy "$slot" "${GPUWHEEL_KEEP:-}"
    exit
elif restore "$CCACHE_DIR/received/$name" 2>/dev/null; then
    copy "$CCACHE_DIR/received/$name" "$CCACHE_DIR"
    copy "$slot" "${GPUWHEEL_KEEP:-}"
    exit
fi

listed=${depends:-$TMPDIR/shader.$$}
[ -n "$depends" ] || set -- "$@" -MD -MF "$listed"
"$glslc" "$@"
# Whatever goes wrong from here on, such as a space in a path, costs only the next build's time.
{
    [ -d "${slot%/*}" ] || mkdir -p "${slot%/*}"
    read -r _ sources <"$listed" || true
    [ -n "$sources" ] && cp "$output" "$slot.spv" && { [ -z "$depends" ] || cp "$depends" "$slot.d"; } &&
        sha256sum $sources "$output" ${depends:+"$depends"} >"$slot.$$" && mv "$slot.$$" "$slot.list" ||
        rm -f "$slot.$$"
    copy "$slot" "${GPUWHEEL_KEEP:-}"
} 2>/dev/null || true
