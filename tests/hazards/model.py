"""A small library, its build and test scripts with hooks for hazards, and a history of it."""

import random
from collections import defaultdict
from dataclasses import dataclass, field

from hazards.outputs import PLAIN, Output

#: The first commit, then a branch of two that forks from it, then the good end.
ROOT, OLD_BRANCH, GOOD = 0, 2, 3

SOURCES = {
    ".gitignore": "out/\n__pycache__/\n",
    "VERSION": "0\n",
    "README": "A library of kernels.\n",
    "src/scale.sh": "scale=0\n",
    "src/offset.sh": "offset=0\n",
    "src/padding.sh": "padding=0\n",
}

# A line `@name` is a hook. `@ROOT@` is the folder that holds the history's whole world.
BUILD = """\
set -e
printf . >> "@ROOT@/machine/builds"
printf .... >> "@ROOT@/machine/clock"
. "@ROOT@/machine/while-building.sh"
read -r version < VERSION
if [ -e src/draft.c ]; then echo "src/draft.c:3:1: error: unknown type name 'tile'"; exit 2; fi
mkdir -p out
clean() { rm -f out/*.o; }
outdated() { true; }
compile() { cp "$1" "$2"; }
@rules
clean
for source in src/*.sh; do
    object=out/${source#src/}.o
    if outdated "$object"; then compile "$source" "$object"; fi
done
cat out/*.o > out/kernel.sh
@install
"""

TEST = """\
printf . >> "@ROOT@/machine/clock"
read -r version < VERSION
kernel=$PWD/out/kernel.sh
@locate
@cache
. "$kernel"
faults=$((scale + offset + padding))
delay=0
@run
. "@ROOT@/machine/while-testing.sh"
@report
"""

# What the machine does is outside the repository, so that the truth can be checked without it.
# A build is four ticks of the clock and a test run one. `draw` is seeded noise, from 0 to 99.
MACHINE = """\
now=$(stat -c %s "@ROOT@/machine/clock")
draw=$(((now * 7919 + {salt}) % 1000003))
draw=$(((draw * draw % 1000003 + {salt}) * draw % 1000003 % 100))
"""

#: Where the regression fails, and where a look-alike does.
FUNCTION, OTHER_FUNCTION = "reduce_rows", "load_table"
METRIC = r"time: ([0-9.]+) ms"
#: Between the 100 ms of a good commit and the 120 ms of a bad one.
SLOW_MILLISECONDS = 110

Files = dict[str, str | None]


class Unfit(Exception):
    """The hazard has no place in this history, so another is drawn."""


@dataclass
class Commit:
    parents: list[int]
    ancestors: set[int]  # With the commit itself.
    changes: Files
    subject: str
    seconds: int
    reverts: int | None = None


@dataclass
class History:
    """Commits go by their number, and a parent's is lower than its child's."""

    chance: random.Random
    hazards: list[str]
    background: list[str] = field(default_factory=list)
    commits: list[Commit] = field(default_factory=list)

    culprit: int = 0
    second_culprit: int | None = None
    fault: Files = field(default_factory=lambda: {"src/scale.sh": "scale=1\n"})
    #: The verdicts, built in isolation, that do not follow from where the culprits are.
    verdicts: dict[int, str] = field(default_factory=dict)
    #: The commits whose test does not yet look at the faulty result.
    unchecked: set[int] = field(default_factory=set)

    hooks: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    message: str = "error: the sum is wrong"
    output: Output = PLAIN
    is_metric: bool = False

    checkout: str = "project"
    options: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    path: list[str] = field(default_factory=list)
    #: Shell lines that the user once ran in the checkout.
    habits: list[str] = field(default_factory=list)
    is_shallow: bool = False
    has_python: bool = False
    has_pip: bool = False
    was_built: bool = False
    was_tested: bool = False

    @property
    def bad(self) -> int:
        return len(self.commits) - 1

    @property
    def culprits(self) -> set[int]:
        return {self.culprit, self.second_culprit} - {None}

    def add(self, *parents: int) -> int:
        number = len(self.commits)
        ancestors = {number}.union(*(self.commits[parent].ancestors for parent in parents))
        changes: Files = {f"notes/{number % 8}": f"{number}\n"}
        subject = f"Change {number}"
        if len(parents) > 1:
            changes, subject = {}, f"Merge {number}"
        seconds = 1_700_000_000 + number * 86_400
        self.commits.append(Commit(list(parents), ancestors, changes, subject, seconds))
        return number

    def reachable(self) -> list[int]:
        return sorted(self.commits[self.bad].ancestors)

    def since(self, number: int) -> set[int]:
        return {n for n in self.reachable() if number in self.commits[n].ancestors}

    def merges(self) -> list[int]:
        return [n for n in self.reachable() if len(self.commits[n].parents) > 1]

    def plain(self) -> list[int]:
        """The commits after the good end that have one parent, which even a shallow clone has."""
        return [
            number
            for number in range(GOOD + 1, len(self.commits))
            if len(self.commits[number].parents) == 1 and self.commits[number].parents[0] >= GOOD
        ]

    def innocent(self) -> list[int]:
        return [number for number in self.plain() if number not in self.culprits]

    def before_culprit(self) -> list[int]:
        return [n for n in self.innocent() if n in self.commits[self.culprit].ancestors]

    def pick(self, numbers: list[int]) -> int:
        if not numbers:
            raise Unfit
        return self.chance.choice(numbers)

    def stretch(self, files: Files, verdict: str, among: list[int], most: int) -> tuple[int, int]:
        """One commit writes `files` and a later one undoes that. The culprits stay testable."""
        spared = {GOOD, self.bad, *self.culprits, *self.verdicts}
        for culprit in self.culprits:
            spared.update(self.commits[culprit].parents)
        for _ in range(20):
            first = self.pick(among)
            affected = self.since(first)
            mend = self.chance.choice([n for n in among if n in affected])
            affected -= self.since(mend)
            if 0 < len(affected) <= most and not affected & spared:
                self.commits[first].changes.update(files)
                self.commits[mend].changes.update({path: SOURCES.get(path) for path in files})
                self.verdicts.update(dict.fromkeys(affected, verdict))
                return first, mend
        raise Unfit

    def verdict(self, number: int) -> str:
        """`good`, `bad`, `unbuildable`, `skipped`, or `other` for another failure."""
        verdict = self.verdicts.get(number, "good")
        if verdict == "good" and self.culprits & self.commits[number].ancestors:
            verdict = "bad"
        if verdict == "bad" and number in self.unchecked:
            return "good"
        return verdict

    def tree(self, number: int) -> dict[str, str]:
        files: Files = {**SOURCES, "build.sh": self.fill(BUILD), "test.sh": self.fill(TEST)}
        for ancestor in sorted(self.commits[number].ancestors):
            if ancestor == self.culprit:
                files.update(self.fault)
            files.update(self.commits[ancestor].changes)
        return {path: text for path, text in files.items() if text is not None}

    def fill(self, script: str) -> str:
        lines = []
        for line in script.splitlines():
            if line == "@report":
                lines.append(self.report())
            elif line.startswith("@"):
                lines.extend(self.hooks[line[1:]])
            else:
                lines.append(line)
        return "\n".join(lines) + "\n"

    def report(self) -> str:
        if self.is_metric:
            return 'echo "time: $((100 + 20 * faults + delay)).${draw:-0} ms"'
        return (
            f'message=${{other_message:-"{self.message}"}}\n'
            f"function=${{other_function:-{FUNCTION}}}\n"
            f"if [ -e skip-sum ]; then {self.output.skips or ':'}; exit 0; fi\n"
            f"if [ $faults != 0 ] || [ -e src/table.sh ]; then {self.output.fails}; fi\n"
            f"{self.output.passes}"
        )


def draw_shape(history: History) -> None:
    """Lay out 10 to 60 commits, with merges in half of all histories, and place the culprit."""
    chance = history.chance
    size = chance.randint(10, 58)
    history.add(history.add(history.add()))
    tip = history.add(ROOT)
    has_merges = chance.random() < 0.5
    forks = [OLD_BRANCH] if chance.random() < 0.4 else []
    while len(history.commits) < size + 2:
        if has_merges and len(history.commits) < size - 7 and chance.random() < 0.15:
            side = forks.pop() if forks else tip
            for _ in range(chance.randint(1, 5)):
                side = history.add(side)
            for _ in range(chance.randint(1, 3)):
                tip = history.add(tip)
            tip = history.add(tip, side)
        else:
            tip = history.add(tip)
    if history.merges():
        history.background.append("merges")
    history.culprit = history.pick(history.plain())
