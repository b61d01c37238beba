"""Writes a library with another one's name, symbols and symbol versions, but none of its code."""

import collections
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from gpuwheel.programs.step import mount, run

TRIPLE = "x86_64-conda-linux-gnu"
# 100 is both hipErrorNoDevice and cudaErrorNoDevice. The functions that name an error return text.
_CODE = """
.section .rodata
message: .string "no device (this library is a stand-in)"
.text
answer: mov $100, %eax
    ret
describe: lea message(%rip), %rax
    ret
.section .note.GNU-stack,"",@progbits
"""


class Symbol(NamedTuple):
    name: str
    #: It is empty for a symbol with no version.
    version: str
    is_function: bool = True


def write_stub(symbols: Iterable[Symbol], stub: Path, *more: str) -> None:
    """Link a library whose every function answers that there is no device. gcc gets `more`."""
    code, versions = [_CODE], collections.defaultdict(list)
    for name, version, is_function in symbols:
        body = "describe" if re.search(r"Error(String|Name)$|_to_string$", name) else "answer"
        code.append(f".globl {name}\n.set {name}, {body if is_function else 'message'}\n")
        versions[version].append(f"{name};")
    source, script = mount("tmp") / "code.s", mount("tmp") / "versions.map"
    source.write_text("".join(code))
    nodes = [f"{name} {{ {' '.join(names)} }};\n" for name, names in versions.items() if name]
    script.write_text("".join(nodes))
    options = [f"-Wl,--version-script={script}"] if nodes else []
    options += ["-shared", "-nostdlib", f"-Wl,-soname,{stub.name}"]
    run(f"{TRIPLE}-gcc", *options, source, *more, "-o", stub)
