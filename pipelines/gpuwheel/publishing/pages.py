"""Makes an index's pages: the simple API as HTML and JSON, and the front page."""

import collections
import json
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import jinja2

from gpuwheel.publishing.front_page import front_page
from gpuwheel.publishing.manifest import Manifest, ManifestEntry

K = TypeVar("K", bound=Hashable)
_META = {"meta": {"api-version": "1.1"}}
_HTML, _JSON = "index.html", "index.json"
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def pages(manifest: Manifest) -> dict[str, str]:
    """Return the text of each page by its path. A page comes after those that it links to."""
    made: dict[str, str] = {}
    for backend, wheels in _grouped(manifest.wheels, lambda wheel: wheel.backend).items():
        projects = _grouped(wheels, lambda wheel: wheel.project)
        for project, own in projects.items():
            files = list(map(_file, own))
            versions = [str(version) for version in sorted({wheel.version for wheel in own})]
            page = {**_META, "name": project, "versions": versions, "files": files}
            made |= _json_and_html(f"{backend}/{project}", "project.html", page)
        page = {**_META, "projects": [{"name": name} for name in projects]}
        made |= _json_and_html(backend, "projects.html", page)
    return made | {_HTML: front_page(manifest, _TEMPLATES.get_template("front.html"))}


def page_paths(manifest: Manifest) -> set[str]:
    """Return the paths that `pages` would, without rendering anything."""
    folders = {wheel.backend for wheel in manifest.wheels}
    folders |= {f"{wheel.backend}/{wheel.project}" for wheel in manifest.wheels}
    return {_HTML, *(f"{folder}/{name}" for folder in folders for name in (_JSON, _HTML))}


def _json_and_html(folder: str, template: str, page: dict[str, Any]) -> dict[str, str]:
    return {
        f"{folder}/{_JSON}": json.dumps(page, indent=1) + "\n",
        f"{folder}/{_HTML}": _TEMPLATES.get_template(template).render(page),
    }


def _file(wheel: ManifestEntry) -> dict[str, Any]:
    return {
        "filename": wheel.name,
        "url": wheel.url or f"../../{quote(wheel.path)}",
        "hashes": {"sha256": wheel.sha256},
        "size": wheel.size,
        "core-metadata": {"sha256": wheel.metadata_sha256} if wheel.metadata_sha256 else False,
    } | ({"requires-python": wheel.requires_python} if wheel.requires_python else {})


def _grouped(
    wheels: Iterable[ManifestEntry], key: Callable[[ManifestEntry], K]
) -> dict[K, list[ManifestEntry]]:
    groups = collections.defaultdict(list)
    for wheel in wheels:
        groups[key(wheel)].append(wheel)
    return dict(groups)
