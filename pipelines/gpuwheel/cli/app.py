"""Lists the commands, and is the one place where errors become messages and exit codes."""

import gc
import io
import signal
import sys
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from gpuwheel.errors import GpuwheelError, SignalError, UsageError, system_error

app = App(
    name="gpuwheel",
    help="Build Python wheels with GPU code, and prove that they compute.",
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
)
#: The commands in each module, which is imported only for the one that runs.
_COMMANDS = {
    "building": ("build", "plan"),
    "caches": ("cache",),
    "checks": ("check",),
    "debugging": ("reproduce", "shell"),
    "doctor": ("doctor",),
    "installing": ("install",),
    "project": ("init", "lock"),
    "publishing": ("index", "publish"),
    "smoke": ("smoke",),
}
for _module, _names in _COMMANDS.items():
    for _name in _names:
        app.command(f"gpuwheel.cli.{_module}:{_name}", name=_name)


def main() -> NoReturn:
    """Run the command line."""
    # Keep the garbage collector from scanning the imported modules, and a source's paths, again
    # and again. That is a noticeable part of a build with nothing to do.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As standard error does already.
    if set(app).isdisjoint(word for word in sys.argv[1:2] if not word.startswith("-")):
        app.resolved_commands()  # The list of commands shows what each one's own text says.
    try:
        code = app(print_error=False, exit_on_error=False) or 0
    except UnusedCliTokensError as error:
        extra = " ".join(error.unused_tokens or ())
        hint = "Give one SOURCE, and put commas between several backends, architectures or Pythons."
        code = _report(UsageError(f"There is no place for '{extra}'.", hint))
    except CycloptsError as error:
        code = _report(UsageError(str(error), "See `gpuwheel --help`."))
    except GpuwheelError as error:
        code = _report(error, annotate=True)
    except SignalError as interruption:
        text = "Interrupted. Finished steps are cached: run the same command to go on."
        print(text, file=sys.stderr)
        code = 128 + interruption.number
    except BrokenPipeError:
        code = 141  # 128 + SIGPIPE, which Windows lacks.
    except OSError as error:
        code = _report(system_error(error))
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT
    gc.freeze()  # Python would scan everything once more as it ends.
    sys.exit(code)


def _report(error: GpuwheelError, *, annotate: bool = False) -> int:
    from gpuwheel.cli import github  # A quick command that passes needs none of these.
    from gpuwheel.cli.running import err
    from gpuwheel.cli.summary import print_error
    from gpuwheel.runner.failure import StepFailedError

    code = print_error(error, err)
    if annotate and not isinstance(error, StepFailedError):
        github.annotate(error, err)
    return code
