"""Applies the rules to a wheel."""

from typing import TypedDict

from gpuwheel.checks.policy import system_libraries
from gpuwheel.checks.rules import check_wheel
from gpuwheel.checks.wheel import read_wheel
from gpuwheel.programs.step import fail, mount, read_request, write_report


class Request(TypedDict):
    tag: str
    driver_libraries: list[str]


def main(request: Request) -> None:
    """Report the findings, and fail if one is an error."""
    (path,) = mount("wheel").glob("*.whl")
    outside = system_libraries(request["tag"]).union(request["driver_libraries"])
    findings = check_wheel(read_wheel(path), outside)
    write_report({"findings": findings})
    if errors := [each for each in findings if each["severity"] == "error"]:
        fail("\n  ".join(f"{each['file']}: {each['message']} [{each['rule']}]" for each in errors))


if __name__ == "__main__":
    main(read_request())
