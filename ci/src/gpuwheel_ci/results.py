"""What a build and its tests return. A failure is data here, until `verified` is called."""

from typing import Annotated

import dagger
from dagger import Doc, field

from gpuwheel_ci.decorators import object_type, per_session
from gpuwheel_ci.terminal import fail, say


@object_type
class Result:
    """The outcome of a build, or of the check or the smoke tests of some wheels."""

    passed: Annotated[bool, Doc("Whether every target has passed.")] = field()
    summary: Annotated[str, Doc("The closing table, with every failure and notice.")] = field()
    wheels: Annotated[list[dagger.File], Doc("The wheels that have passed.")] = field()
    records: Annotated[
        list[dagger.File], Doc("A JSON file for each target built, or for each wheel tested.")
    ] = field()
    dist: Annotated[
        dagger.Directory, Doc("Those files, with any sdist and the log of each failure.")
    ] = field()
    trace: Annotated[dagger.File, Doc("The timeline, which ui.perfetto.dev opens.")] = field()

    @per_session
    def verified(self) -> dagger.Directory:
        """Show the summary and return dist, or fail unless everything has passed."""
        if not self.passed:
            fail(self.summary, "The wheels have not passed.")
        say(self.summary)
        return self.dist
