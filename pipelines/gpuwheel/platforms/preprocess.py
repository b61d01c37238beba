"""Takes the preprocessor's place for ccache, and prints all that a compile's result depends on.

cached.sh has ccache run this file from the `compiler` mount, after a miss in direct mode. ccache
makes the result's key from what is printed, and remembers the files that its line markers name. If
this program fails, ccache runs the compiler and stores nothing.
"""

# This runs before every real compile, and importing pathlib would slow its start.
# ruff: noqa: PTH109, PTH110, PTH113, PTH118, PTH120, PTH123, PTH202

import hashlib
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence

_MARKER = re.compile(rb'\n# \d+ "(.*)"')
# The assembler opens these files itself, and no preprocessor lists them.
_ASSEMBLER_READS = re.compile(rb'\.(?i:incbin\b|include(?:\s|\\t)*["\\])')
_PRECOMPILED = b"#pragma GCC pch_preprocess"
# What -Wp,-v adds to the preprocessor's messages.
_SEARCH_LIST = re.compile(r"(?s)#include \"\.\.\.\" search starts here:\n.*?End of search list\.\n")
_MISSING_FOLDER = re.compile(r'(?m)^ignoring nonexistent directory "(.*)"\n')
_OTHER_NOTES = re.compile(r"(?m)^(ignoring duplicate directory|  as it is a non-system).*\n")
# The preprocessor drops spacing, but these write columns or the source's own text into the object.
_KEEPS_TEXT = re.compile(
    r"-g(\d|gdb\d?|dwarf.*|line.*|split.*)?|-G|--?(device-)?debug|--?(generate-)?line-?info"
    r"|-fsanitize=.*|--?f?coverage.*|-fprofile.*"
)
_COLUMN_BUILTINS = (b"__builtin_COLUMN", b"__builtin_source_location")
#: These show in the preprocessor's output if they have any effect, or are not for a compile at all.
_SEEN_ELSEWHERE = ("-D", "-U", "-I", "-isystem", "-iquote", "-idirafter", "-L", "-Wl,")
_OUTPUTS = ("-o", "-MF", "-MQ", "-MT", "--dependency-output", "--dependency-target-name")
_LOADS_CODE = re.compile(r"(-B|-fplugin|-fpass-plugin|-load$|--?specs)")
_NAMES_NO_INPUT = re.compile(r"-f\w+-(prefix-map|compilation-dir)=|--sysroot|-isysroot|SDKROOT=")
_PYTHON_HEADERS = re.compile(r"(-I)?/\S*/include/python3\.\d+t?")
_LARGEST_OPTIONS_FILE = 1 << 20


class UncacheableError(Exception):
    """The compile may read something that its key cannot cover."""


def main(command: Sequence[str]) -> None:
    """Describe the compile that cached.sh has written down, given ccache's command for `-E`."""
    record = os.environ["GPUWHEEL_COMPILE"]
    variables, listed, *words = os.fsdecode(_read(record)).split("\0")[:-1]
    in_sdk = _is_below(words[0], _mounts("sdk"))
    key, included, searched = hashlib.sha256(), dict[str, None](), set[str]()
    keeps_text = False
    for text, messages in map(_run, _passes(words, command)):
        if _ASSEMBLER_READS.search(text) or _PRECOMPILED in text:
            raise UncacheableError("it reads a file that the preprocessor does not list")
        if not (files := [*dict.fromkeys(_MARKER.findall(b"\n" + text))]):
            raise UncacheableError("the preprocessor names none of its files")
        folders, warnings = split_messages(messages)
        included |= dict.fromkeys(map(os.fsdecode, files))
        searched |= {*folders, os.path.dirname(os.fsdecode(files[0]))}
        keeps_text = keeps_text or any(name in text for name in _COLUMN_BUILTINS)
        key.update(hashlib.sha256(text).digest() + os.fsencode(warnings) + b"\0")

    options = [*_options(words[1:]), *_options(command[1:]), *variables.split()]
    named, pieces = _named_files(options, {*included, *filter(None, searched)})
    read = [*named, *(included if keeps_text or any(map(_KEEPS_TEXT.fullmatch, pieces)) else ())]
    sdk = os.environ["GPUWHEEL_SDK_DIGEST"] if in_sdk else ""
    salt = _digest(os.environ["GPUWHEEL_CCACHE_SETTINGS"], sdk, variables, *map(_content, read))
    if os.path.exists(f"{record}.salt"):
        with open(f"{record}.salt", "w") as file:
            file.write(salt)
    arguments = _device_arguments(words) if in_sdk else map(_portable, _options(words[1:]))

    covered = [*_mounts("toolchain", "sdk", "compiler"), *map(os.path.realpath, listed.split("\n"))]
    # A marker for a file that does not exist keeps the result out of direct mode.
    unlisted = [] if all(_is_below(folder, covered) for folder in searched) else ["/dev/null/none"]
    lines = [f'# 1 "{name}"' for name in (*included, *named, *unlisted)]
    lines.append(_digest(key.hexdigest(), salt, *arguments))
    sys.stdout.buffer.write(os.fsencode("\n".join(lines) + "\n"))


def split_messages(messages: str) -> tuple[list[str], str]:
    """Return the folders that a preprocessor says it searches, and the rest of what it says."""
    if not (lists := _SEARCH_LIST.findall(messages)):
        raise UncacheableError("the preprocessor does not say where it searches")
    lines = (line for found in lists for line in found.split("\n"))
    folders = [line[1:].removesuffix(" (framework directory)") for line in lines if line[:1] == " "]
    rest = _OTHER_NOTES.sub("", _MISSING_FOLDER.sub("", _SEARCH_LIST.sub("", messages)))
    return [*folders, *_MISSING_FOLDER.findall(messages)], rest


def _passes(words: Sequence[str], command: Sequence[str]) -> list[list[str]]:
    """Return commands that together preprocess the source for the host and for every device."""
    if words[0].endswith(("-gcc", "-g++")):
        return [[*command, "-Wp,-v", "-fpch-preprocess"]]
    if not words[0].endswith("nvcc"):
        return [[*command, "-Wp,-v"]]  # clang prints all its passes.
    # `nvcc -E` runs one device's pass alone, so take the commands that a compile would run.
    plan = os.fsdecode(subprocess.run([*words, "--dryrun"], capture_output=True, check=True).stderr)
    steps = re.findall(r'(?m)^#\$ (.* -[cE] .*) -o "[^"]*" *(?:> .*)?$', plan)
    # For a file that is not CUDA, nvcc only has the host's compiler compile it.
    lines = [line for line in steps if " -E " in line]
    lines = lines or [line.replace(" -c ", " -E ", 1) for line in steps]
    if not lines or not all(_is_locked_program(shlex.split(line)[0]) for line in lines):
        raise UncacheableError("nvcc's host compiler is not a locked one")
    return [["/bin/sh", "-c", f"{line} -Wp,-v -fpch-preprocess"] for line in lines]


def _run(argv: Sequence[str]) -> tuple[bytes, str]:
    result = subprocess.run(argv, capture_output=True, check=True)
    return result.stdout, os.fsdecode(result.stderr)


def _options(words: Iterable[str]) -> Iterator[str]:
    """Yield the words that can change an object in a way that the preprocessor does not show."""
    remaining = iter(words)
    for word in remaining:
        if word in (*_OUTPUTS, *_SEEN_ELSEWHERE, "-isysroot", "--sysroot", "-Xlinker"):
            next(remaining, None)
        elif not word.startswith(_SEEN_ELSEWHERE):
            yield word


def _device_arguments(words: Sequence[str]) -> list[str]:
    """A device compiler derives the names of a file's symbols from its whole command and path.

    An nvcc that has a seed uses that, so a file which needs no header of Python's serves them all.
    """
    is_seeded = words[0].endswith("nvcc") and any(w.startswith("--frandom-seed=") for w in words)
    return [os.getcwd(), *(w for w in words if not (is_seeded and _PYTHON_HEADERS.fullmatch(w)))]


def _named_files(options: Iterable[str], known: Collection[str]) -> tuple[list[str], list[str]]:
    """Return the unlocked files that options name, such as options files, and every option's parts.

    Compilers have too many options that take a file to list them, so any part may be one.
    """
    locked, seen = _mounts("toolchain", "sdk", "compiler"), {*map(os.path.normpath, known)}
    files, pieces, pending = list[str](), list[str](), list(options)
    for option in pending:
        if _NAMES_NO_INPUT.search(option):
            continue
        for piece in filter(None, [option, *re.split(r"""[\s,=@:"']+""", option)]):
            pieces.append(piece)
            if _LOADS_CODE.match(piece):
                raise UncacheableError(f"{piece} runs code that may read anything")
            path = os.path.normpath(piece.removeprefix("-I"))
            if path in seen or not os.path.exists(path) or _is_below(path, locked):
                continue
            seen.add(path)
            if os.path.isfile(path):
                files.append(path)
                if os.path.getsize(path) <= _LARGEST_OPTIONS_FILE:
                    text = _read(path)
                    pending += [] if b"\0" in text else _options(os.fsdecode(text).split())
            # A bare word, such as the `hip` of `-x hip`, is a folder's name only by chance.
            elif "/" in piece:
                raise UncacheableError(f"it may read any file in {path}")
    return files, pieces


def _content(path: str) -> str:
    if "\\" in path:
        raise UncacheableError(f"the preprocessor has escaped the name {path}")
    return hashlib.sha256(_read(path)).hexdigest() if os.path.isfile(path) else ""


def _portable(word: str) -> str:
    """Name a step's folders as the sandbox does, since the host engine's differ for each Python."""
    for name in ("src", "build"):
        word = word.replace(os.environ[f"GPUWHEEL_MOUNT_{name.upper()}"], f"/{name}")
    return word


def _is_locked_program(name: str) -> bool:
    paths = (os.path.join(folder, name) for folder in os.get_exec_path())
    found = name if "/" in name else next(filter(os.path.isfile, paths), "")
    return _is_below(found, _mounts("toolchain", "sdk", "compiler"))


def _mounts(*names: str) -> list[str]:
    folders = (os.environ.get(f"GPUWHEEL_MOUNT_{name.upper()}") for name in names)
    return [os.path.realpath(folder) for folder in folders if folder]


def _is_below(path: str, folders: Iterable[str]) -> bool:
    return f"{os.path.realpath(path)}/".startswith(tuple(f"{folder}/" for folder in folders))


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _digest(*parts: str) -> str:
    return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest()


if __name__ == "__main__":
    main(sys.argv[1:])
