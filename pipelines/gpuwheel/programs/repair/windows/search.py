"""Makes a package add folders to the DLL search path on import, since Windows has no RPATH.

finder.py is copied into the wheel to do that. Any edit of that file changes every such wheel.
"""

import ast
import inspect
import io
import tokenize
from collections.abc import Sequence
from pathlib import Path

from gpuwheel.programs.repair.windows.finder import add
from gpuwheel.programs.step import fail


def add_to_search_path(
    root: Path, own: Sequence[str], vendors: Sequence[str], plugin: str | None = None
) -> None:
    """Patch each outermost package. A folder's path starts at site-packages, or at a variable.

    A `plugin` cannot change its base wheel's package, so it lists the vendor's folders in a file.
    """
    if not (own or vendors):
        return
    folders = [*own, *(() if plugin else vendors)]
    inits = sorted(root.rglob("__init__.py"), key=lambda path: len(path.parts))
    outermost = [
        init for init in inits if not any(other.parent in init.parent.parents for other in inits)
    ]
    if vendors and not outermost:
        fail('the wheel has no package whose __init__.py could find the runtime: use "bundle".')
    for init in outermost:
        init.with_name("_gpuwheel_dlls.py").write_bytes(Path(inspect.getfile(add)).read_bytes())
        if plugin and vendors:
            listed = "".join(f"{folder}\n" for folder in vendors)
            init.with_name(f"_gpuwheel_dlls.{plugin}.txt").write_bytes(listed.encode())
        depth = len(init.relative_to(root).parts) - 1
        call = f"__import__(__name__ + '._gpuwheel_dlls', fromlist='*').add({depth}, {folders!r})"
        init.write_bytes(_at_start(init.read_bytes(), call))


def _at_start(source: bytes, statement: str) -> bytes:
    """Put a statement after the docstring and the imports from __future__, which must be first."""
    encoding, _ = tokenize.detect_encoding(io.BytesIO(source).readline)
    module, lines = ast.parse(source), io.StringIO(source.decode(encoding), newline="").readlines()
    first = module.body[:1] if ast.get_docstring(module) is not None else []
    first += [
        node
        for node in module.body
        if isinstance(node, ast.ImportFrom) and node.module == "__future__"
    ]
    # The comments at the top stay there, since the first two lines may name the encoding.
    comments = next(
        (index for index, line in enumerate(lines) if not line.startswith("#")), len(lines)
    )
    at = max([comments, *(node.end_lineno or 0 for node in first)])
    before = "".join(lines[:at])
    if before and not before.endswith("\n"):
        before += "\n"
    return f"{before}{statement}\n{''.join(lines[at:])}".encode(encoding)
