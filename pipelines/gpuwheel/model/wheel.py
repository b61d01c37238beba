"""A finished wheel that an engine holds."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from gpuwheel.engines.values import Tree
from gpuwheel.model.record import Finding, Report, SmokeResult, WheelRecord


@dataclass(frozen=True)
class RepairedWheel:
    """A tree with one finished wheel, and what is known of it."""

    tree: Tree
    record: WheelRecord
    requires: tuple[str, ...]
    imports: tuple[str, ...]
    #: By backend, what its device code needs of a GPU and a driver. It is sent to the smoke test.
    device_needs: Mapping[str, Report] = field(default_factory=dict)

    @classmethod
    def described(cls, tree: Tree, facts: Report) -> "RepairedWheel":
        """Join a tree with the result of `gpuwheel.checks.metadata.describe`."""
        record = WheelRecord(
            **{name: facts[name] for name in WheelRecord.model_fields if name in facts}
        )
        return cls(tree, record, tuple(facts["requires"]), tuple(facts["imports"]))

    @property
    def excluded_patterns(self) -> list[str]:
        """A regular expression for each library that something else must provide."""
        return list(map(re.escape, self.record.left_out))

    def with_findings(self, findings: Iterable[Finding]) -> "RepairedWheel":
        """Return it with more of the check's findings in its record."""
        return self._with(findings=(*self.record.findings, *findings))

    def with_results(self, results: Iterable[SmokeResult]) -> "RepairedWheel":
        """Return it with more smoke tests in its record."""
        return self._with(smoke=(*self.record.smoke, *results))

    def with_excluded(self, libraries: Iterable[str]) -> "RepairedWheel":
        """Return it with these as the libraries that something else must provide."""
        return self._with(left_out=tuple(sorted(libraries)))

    def with_device_needs(self, needs: Mapping[str, Report]) -> "RepairedWheel":
        """Return it with the result of `gpuwheel.checks.device_needs.device_needs`."""
        return replace(self, device_needs=needs)

    def serving(self, base: "RepairedWheel") -> "RepairedWheel":
        """Return a plugin's wheel with the modules of its base, through which it is used."""
        return replace(self, imports=base.imports)

    def _with(self, **changes: object) -> "RepairedWheel":
        return replace(self, record=self.record.model_copy(update=changes))


#: The wheels of a run's earlier packages, under each name of theirs. A failed package has none.
LocalWheels = Mapping[str, Sequence[RepairedWheel]]
