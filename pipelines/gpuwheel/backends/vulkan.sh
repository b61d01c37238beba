#!/bin/sh
# glslc, with a cache: ggml compiles some two thousand shaders, and ccache knows none of them.
set -eu
glslc=$GPUWHEEL_MOUNT_SDK/bin/glslc

output= depends= option= asks=
for word; do
    case $option:$word in
    -o:*) output=$word ;;
    -MF:*) depends=$word ;;
    *:-MD) asks=yes ;;
    *:-M*[!DF] | *:-M | *:-E | *:-c | *:-S | *:@*) exec "$glslc" "$@" ;;
    esac
    option=$word
done
case $output:$asks:$depends in
:* | -:* | *:yes:) exec "$glslc" "$@" ;;
esac

key=$(printf '%s\n' "$PWD" "$GPUWHEEL_MOUNT_SDK"/conda-meta/*.json "$@" | sha256sum)
slot=$CCACHE_DIR/shaders/${key%% *}
# The list has the hashes of the sources and of the results, so another build cannot mix them up.
if [ -f "$slot.list" ] && {
    cp "$slot.spv" "$output" && { [ -z "$depends" ] || cp "$slot.d" "$depends"; } &&
        sha256sum --status --strict --check "$slot.list"
} 2>/dev/null; then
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
} 2>/dev/null || true
