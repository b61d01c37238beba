"""The last part of a repair: adds licences, final names and an SBOM, then packs and reports."""

import json
from collections.abc import Collection
from pathlib import Path

from gpuwheel.checks.metadata import describe
from gpuwheel.programs.memos import trim
from gpuwheel.programs.repair.licenses import package_licenses, vendored_licenses
from gpuwheel.programs.repair.plugin import add_extras, reduce_to_plugin
from gpuwheel.programs.repair.request import Request
from gpuwheel.programs.repair.sbom import write_sbom
from gpuwheel.programs.repair.unpacked import UnpackedWheel
from gpuwheel.programs.step import fail, mount, mounted, write_report

# pip before version 20.3 knows this tag only by its older name.
_OLD_TAGS = {"manylinux_2_17_x86_64": ["manylinux2014_x86_64"]}


def finish(
    wheel: UnpackedWheel,
    request: Request,
    bundled: Collection[Path],
    needs: Collection[str],
    left_out: Collection[str],
    run_time_kernels: Collection[str],
) -> None:
    """Pack the wheel into `out/wheel`. `bundled` are the originals of the libraries that it got."""
    environments = mounted("toolchain", *request["sdks"])
    texts = package_licenses(environments, request["embedded_packages"], bundled)
    wheel.add_licenses(vendored_licenses(mount("licenses")) | texts)
    wheel.set_platform(request["tag"], *_OLD_TAGS.get(request["tag"], ()))
    wheel.rename(request["suffix"], request["renames"])
    if request["local_version"]:
        wheel.add_local_version(request["local_version"])
    add_extras(wheel, request["extras"])
    if backend := request["plugin"]:
        (base,) = mount("base").glob("*.whl")
        unpacked = UnpackedWheel(base, mount("build") / "base")
        reduce_to_plugin(wheel, unpacked, backend, request["info_path"])
    elif name := request["info_path"]:
        if not (path := wheel.folder / name).parent.is_dir() or path.is_dir():
            fail(f"build-info is {name}, which is no file's place in one of the wheel's folders.")
        for backend in request["info"]["toolkits"].keys() & run_time_kernels:
            request["info"]["toolkits"][backend]["architectures"] = []
        path.write_text(json.dumps(wheel.identity | request["info"], indent=1) + "\n")
    write_sbom(wheel, request, environments, bundled)
    facts = describe(wheel.pack(mount("out") / "wheel"))
    trim()
    lists = {"needs": needs, "left_out": left_out, "run_time_kernels": run_time_kernels}
    write_report({**facts, **{key: sorted(names) for key, names in lists.items()}})
