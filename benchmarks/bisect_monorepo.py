"""How many builds a bisect needs where few commits touch what the test is made from."""

import random
import statistics
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import harness
import histories
import monorepo
from harness import Figure
from support import GitRepo

TRIALS = 12


def builds_in_a_monorepo(scratch: Path) -> list[Figure]:
    """The ends, the proof and any retry count, since every build writes to one file."""
    rng, counts = random.Random(0), []
    for trial in range(TRIALS + 1):
        repo, count = GitRepo(scratch / f"monorepo-{trial}"), scratch / f"builds-{trial}"
        relevant = rng.sample(range(1, 513), 16)
        is_misled = trial == TRIALS
        culprit = rng.choice(sorted(set(range(1, 513)) - set(relevant)) if is_misled else relevant)
        shas = monorepo.write(repo, 512, relevant, culprit)
        build = f"echo >> {count}; {monorepo.BUILD}"
        ran = histories.bisect(repo, shas[0], build=build, test=monorepo.TEST)
        assert histories.culprit_of(ran) == shas[culprit]
        counts.append(len(count.read_text()))
    *led, misled = counts
    return [
        Figure(
            "Builds in a CMake monorepo of 512 commits, 16 of which touch the test's inputs",
            f"mean {statistics.fmean(led):.1f}, most {max(led)}, in {len(led)} histories",
            "git bisect: 9, with no end checks and no proof",
            "11",
            max(led) <= 11,
        ),
        Figure("The same, where the build graph does not show the culprit's file", str(misled)),
    ]


def section(scratch: Path) -> str:
    return f"""## bisect: a monorepo

The histories are seeded, and use real git, CMake, Ninja and CTest. Each build makes every library.
The count includes both ends, retries and the proof.

{harness.figures(builds_in_a_monorepo(scratch))}"""


if __name__ == "__main__":
    harness.main(section)
