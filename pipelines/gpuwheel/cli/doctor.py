"""`gpuwheel doctor`."""

from rich.text import Text

from gpuwheel.base.formatting import printable
from gpuwheel.cli.running import out, print_json
from gpuwheel.installing.doctor.diagnosis import diagnose
from gpuwheel.installing.doctor.package import read_package
from gpuwheel.installing.environment import find_environment
from gpuwheel.installing.hardware import find_hardware
from gpuwheel.installing.machine_text import machine_rows

_STYLES = {"yes": "bold green", "no": "bold red", "unknown": "bold yellow"}


def doctor(name: str, /, *, python: str | None = None, json: bool = False) -> int:
    """Say whether anybody's installed package will use this machine's GPU, and if not, why.

    Parameters
    ----------
    name
        The package, by the name that it is installed or imported with. It is imported once.
    python
        The Python or the environment's folder that has it. Default: the active one.
    json
        Print the result as JSON.
    """
    environment = find_environment(python)
    package = read_package(name, environment)
    hardware = find_hardware(environment.facts["system"])
    found = diagnose(package, environment, hardware)
    # An environment that uv has made has no pip.
    start = "" if environment.has_pip else "uv "
    causes = [
        cause._replace(
            commands=tuple(start * text.startswith("pip ") + text for text in cause.commands)
        )
        for cause in found.causes
    ]
    if json:
        head = {"doctor_version": 1, "distributions": package.versions, "verdict": found.verdict}
        print_json(head | {"summary": found.summary, "causes": [own._asdict() for own in causes]})
        return int(found.verdict == "no")

    def line(label: str, text: str, style: str = "") -> None:
        out.print(
            Text.assemble((f"{label:<10} ", "cyan"), (printable(text), style)), soft_wrap=True
        )

    line("package", ", ".join(f"{own} {version}" for own, version in package.versions.items()))
    for label, text in machine_rows(environment, hardware.cards):
        line(label, text)
    line("verdict", found.summary, _STYLES[found.verdict])
    for cause in causes:
        out.print()
        line("cause", cause.text, "bold")
        line("fix", cause.advice)
        for command in cause.commands:
            line("", f"  {command}")
    return int(found.verdict == "no")
