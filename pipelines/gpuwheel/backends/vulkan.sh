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
slot=$CCACHE_DIR/shaders/${key%% *}
# See cached.sh for GPUWHEEL_KEEP.
keep() {
    [ -z "${GPUWHEEL_KEEP:-}" ] || { mkdir -p "$GPUWHEEL_KEEP/shaders" &&
        cp "$slot.spv" ${depends:+"$slot.d"} "$slot.list" "$GPUWHEEL_KEEP/shaders"; } || true
}
# The list has the hashes of the sources and of the results, so another build cannot mix them up.
if [ -f "$slot.list" ] && {
    cp "$slot.spv" "$output" && { [ -z "$depends" ] || cp "$slot.d" "$depends"; } &&
        sha256sum --status --strict --check "$slot.list"
} 2>/dev/null; then
    keep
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
    keep
} 2>/dev/null || true
