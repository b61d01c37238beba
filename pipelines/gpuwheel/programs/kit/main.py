"""Tests a kit's wheel on this machine's devices, and writes the result into the working folder."""

import argparse
import hashlib
import json
import shlex
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpuwheel.programs.kit.contents import COUNTER, FILES, MANIFEST, WHEEL, Manifest
from gpuwheel.programs.kit.environment import PYTHON, cannot_install, unmet_requirements
from gpuwheel.programs.kit.install import PYTHON_COMMAND, imported_from_elsewhere, install
from gpuwheel.programs.smoke.launches import LIBRARY
from gpuwheel.programs.smoke.request import SmokeError, Tests
from gpuwheel.programs.smoke.verdict import (
    Installed,
    Progress,
    Report,
    lacking_cpu_feature,
    run_tests,
)

COMPUTED, FAILED, NOT_PROVED = 0, 1, 2


class _CannotTestError(Exception):
    """Nothing can be learnt about the wheel here."""


def main(folder: Path) -> int:
    """Run the kit that is unpacked in `folder`, and return the exit code."""
    manifest: Manifest = json.loads((folder / MANIFEST).read_bytes())
    options = _options(manifest)
    output = Path(manifest["wheel"]).with_suffix(".result.json")
    try:
        with tempfile.TemporaryFile(dir="."):  # Find out now whether the result can be written.
            results = _test(folder, manifest, ignore_requirements=options.ignore_requirements)
    except (_CannotTestError, OSError) as error:
        print(f"error: {manifest['wheel']} cannot be tested: {error}", file=sys.stderr)
        return NOT_PROVED
    document = {"kit_result_version": 1, "wheel": manifest["wheel"], "sha256": manifest["sha256"]}
    output.write_text(json.dumps(document | {"results": results}, indent=1))
    for result in results:
        _print(result)
    print(f"\nWrote {output}. To put it into the build record, run this beside the wheel:")
    print(f"    gpuwheel smoke {manifest['wheel']} --add-result {output}")
    if any(result["result"] == "failed" for result in results):
        return FAILED
    kinds = ["hardware"] if options.require_hardware else ["hardware", "software"]
    proved = all(
        result["result"] == "computed" and result["device_kind"] in kinds for result in results
    )
    return COMPUTED if proved else NOT_PROVED


def _options(manifest: Manifest) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=f"Tests {manifest['wheel']} on this machine, and installs nothing.",
        epilog="The exit code is 0 if the wheel computed, 1 if it failed, and otherwise 2.",
    )
    parser.add_argument(
        "--require-hardware",
        action="store_true",
        default=manifest["require_hardware"],
        help="do not count a software device",
    )
    parser.add_argument(
        "--ignore-requirements",
        action="store_true",
        help="run even if this Python lacks a package that the wheel or its tests need",
    )
    return parser.parse_args()


def _test(folder: Path, manifest: Manifest, *, ignore_requirements: bool) -> list[Report]:
    wheel, root = folder / WHEEL / manifest["wheel"], folder / "installed"
    if reason := cannot_install(manifest):
        raise _CannotTestError(f"{reason}.")
    if (unmet := dict(unmet_requirements(manifest))) and not ignore_requirements:
        raise _CannotTestError(_how_to_install(unmet))
    if _sha256(wheel) != manifest["sha256"]:
        raise _CannotTestError("the kit is damaged. Copy it here again.")
    base = [folder / WHEEL / manifest["bases"][PYTHON]] if manifest["bases"] else []
    env = install([*base, wheel], root, manifest["runtime_folders"])
    if other := imported_from_elsewhere(manifest["tests"][0]["packages"], root, env):
        raise _CannotTestError(f"this Python imports {other} in its place. Uninstall that copy.")
    (folder / FILES).mkdir(exist_ok=True)
    counter = library if (library := folder / COUNTER / LIBRARY).exists() else None
    results = []
    for tests in manifest["tests"]:
        scratch = Path(tempfile.mkdtemp(dir=folder))
        installed = Installed(wheel, root, PYTHON_COMMAND, env, folder / FILES, scratch, counter)
        report = _report(tests, installed, manifest["notes"], list(unmet))
        backend = tests["backend"] if len(manifest["tests"]) > 1 else None
        results.append({"test": "device", "python": PYTHON, "backend": backend} | report)
    return results


def _report(
    tests: Tests, installed: Installed, notes: Sequence[str], unmet: Sequence[str]
) -> Report:
    progress = Progress(passed=["install"], notes=["it ran from a test kit", *notes])
    lacking = f"this Python lacks {', '.join(unmet)}"
    progress.notes += [lacking] if unmet else []
    if reason := lacking_cpu_feature(tests["cpu_features"]):
        return progress.report("not run", reason)
    try:
        return run_tests(tests, installed, progress)
    except SmokeError as error:
        if unmet:  # That may well be the cause, so the failure must not count against the wheel.
            return progress.report("not run", f"{lacking}, and {error}") | {"failed": None}
        return progress.report("failed", str(error))


def _how_to_install(unmet: Mapping[str, str | None]) -> str:
    names = [f"{text} (it has {version})" if version else text for text, version in unmet.items()]
    command = shlex.join(["python", "-m", "pip", "install", *unmet]).replace("'", '"')
    return (
        f"this Python lacks {', '.join(names)}. Install them, or add --ignore-requirements:"
        f"\n    {command}"
    )


def _print(result: Report) -> None:
    device = (
        f" on {result['device']} ({result['device_kind']})"
        if result["result"] == "computed"
        else ""
    )
    launches = f" Kernel launches: {result['launches']}." if result["launches"] else ""
    backend = f"{result['backend']}: " if result["backend"] else ""
    print(f"\n{backend}{result['result']}{device}: {result['detail'].rstrip('.')}.{launches}")
    for note in result["notes"]:
        print(f"note: {note}")


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()  # Python 3.10 has no hashlib.file_digest.
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()
