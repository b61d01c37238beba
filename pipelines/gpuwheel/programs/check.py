"""Applies the rules to a wheel."""

from typing import NotRequired, TypedDict

from gpuwheel.checks.device_needs import device_needs
from gpuwheel.checks.manylinux import outside_libraries
from gpuwheel.checks.rule import Asked, Subject
from gpuwheel.checks.rules import apply_rules
from gpuwheel.checks.torch_abi import read_symbols
from gpuwheel.checks.wheel import read_wheel
from gpuwheel.errors import UsageError
from gpuwheel.programs.memos import remembered
from gpuwheel.programs.step import fail, mount, mounted, read_request, write_report


class Request(TypedDict):
    tag: str
    driver_libraries: list[str]
    #: Regular expressions for the vendor's libraries that the user is to install.
    runtimes: list[str]
    #: None for a wheel that this build did not make.
    asked: Asked | None
    ignore: list[str]
    max_size: int | None
    strict: bool
    #: The version of the torch in the `python` mount, which the wheel was built against.
    torch: NotRequired[str]


def main(request: Request) -> None:
    """Report the findings and what the wheel needs of a device. Fail if a finding is an error."""
    (path,) = mount("wheel").glob("*.whl")
    try:
        wheel = read_wheel(path, remember=remembered)
    except UsageError as error:
        fail(error.message)
    needed = (name for binary in wheel.binaries.values() for name in binary.needed)
    outside = outside_libraries(
        request["tag"], request["driver_libraries"], request["runtimes"], needed
    )
    torches = [read_symbols(request["torch"], top / "site/torch/lib") for top in mounted("python")]
    subject = Subject(wheel, request["asked"], outside, (), request["max_size"], torches)
    findings = apply_rules(subject, request["ignore"])
    write_report({"findings": findings, "device_needs": device_needs(wheel)})
    chosen = _chosen_rules(request["asked"])
    if errors := [
        finding
        for finding in findings
        if finding["severity"] == "error" or (request["strict"] and finding["rule"] not in chosen)
    ]:
        lines = (f"{error['file']}: {error['message']} [{error['rule']}]" for error in errors)
        fail("\n  ".join([*lines, f"Fix: {errors[0]['fix']} Or add the rule to check.ignore."]))


def _chosen_rules(asked: Asked | None) -> set[str]:
    """Return the rules whose warnings follow from the build's `arch`, `keep` and `cpu`."""
    if asked is None:
        return set()
    rules = {"card-not-covered", "ptx-driver", "rocblas-kernels", "development-files"}
    return rules | ({"cpu-level"} if asked.get("cpu") else set())


if __name__ == "__main__":
    main(read_request())
