"""What two logs point to as the cause of new failures. It is a lead, never a proof."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpusleuth.testlog.model import Seed, TestResult
from gpusleuth.testlog.reading.gpu import MACHINE_TROUBLE
from gpusleuth.testlog.results import Change, Suspect
from gpusleuth.units import count


@dataclass(frozen=True)
class SeedPair:
    """The same kind of seed in both logs. Either may be missing."""

    before: Seed | None
    after: Seed | None

    @property
    def differs(self) -> bool:
        return bool(self.before and self.after and self.before.value != self.after.value)

    @property
    def is_one_sided(self) -> bool:
        return (self.before is None) != (self.after is None)


def pair_seeds(before: Sequence[Seed], after: Sequence[Seed]) -> SeedPair:
    """Where the logs show several kinds, one that differs is the one to report."""
    alike = [SeedPair(old, new) for new in after for old in before if old.option == new.option]
    fallback = SeedPair(next(iter(before), None), next(iter(after), None))
    return max(alike, key=lambda pair: pair.differs, default=fallback)


def changed(before: Mapping[str, str], after: Mapping[str, str]) -> list[Change]:
    shared = sorted(before.keys() & after.keys())
    return [
        Change(name, before[name], after[name]) for name in shared if before[name] != after[name]
    ]


def suspect_of(
    failing: Sequence[TestResult],
    seeds: SeedPair,
    packages: Sequence[Change],
    machine: Sequence[Change],
) -> tuple[Suspect, str]:
    if not failing:
        return "none", "No test fails that did not fail before."
    troubles = {test.gpu_trouble for test in failing}
    if troubles <= MACHINE_TROUBLE.keys():
        words = " or ".join(text for kind, text in MACHINE_TROUBLE.items() if kind in troubles)
        return "environment", f"Every new failure says that the test {words}."
    differences = ["the seed"] * seeds.differs + [count(len(packages), "package")] * bool(packages)
    # A new version of the package under test is a changed package, and is told as one.
    differences += [f"the {c.name}" for c in machine if c.name != "tested package" or not packages]
    if seeds.is_one_sided:
        also = f" Also changed: {' and '.join(differences)}." if differences else ""
        return "unknown", f"Only one log shows a seed, so the seed cannot be ruled out.{also}"
    if len(differences) > 1:
        return "unknown", f"Several things differ: {' and '.join(differences)}."
    if seeds.differs:
        return "seed", "Of all that the logs show, only the seed differs."
    if packages:
        return "dependency", "Of all that the logs show, only package versions differ."
    if differences:
        return "unknown", f"Of all that the logs show, only {differences[0]} differs."
    return "unknown", "The logs show no difference in seed, packages or machine."
