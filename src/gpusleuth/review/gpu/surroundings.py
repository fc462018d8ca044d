"""What the rest of the pull request, and of the repository, says about a changed function."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable

from gpusleuth.review.change import lexing
from gpusleuth.review.change.pull_request import PullRequest
from gpusleuth.review.gpu.expressions import Variable, Width, declared_by, width_of_type
from gpusleuth.review.gpu.outline import Statement

AMD_PATH = re.compile(r"(?i)(?:^|[/._-])(?:hip|hipify|rocm)(?![a-z])")
_RESTRUCTURING_LINES = 600
_WAITS_LESS = re.compile(
    r"(?i)^(?!.*revert).*\b(?:unne(?:cessary|eded)|redundant|needless|superfluous|extra) "
    r"(?:\S+ ){0,2}\S*(?:(?<!a)sync|barrier|fence)"
)


class Surroundings:
    """`gain` counts a pattern's matches in added lines less removed ones, so a move gives 0."""

    def __init__(self, pull: PullRequest) -> None:
        self._pull = pull
        self.gain = functools.cache(self._gain)

    def removes(self, statement: Statement) -> bool:
        return statement.text.replace(" ", "") in self._removed_unspaced

    @functools.cached_property
    def is_for_amd(self) -> bool:
        """Whether any part of the repository is."""
        return any(map(AMD_PATH.search, self._pull.head.entries))

    @functools.cached_property
    def aliases(self) -> dict[str, Variable]:
        """The project's names for integer types, where all its headers agree on the width."""
        headers = [f"*{suffix}" for suffix in lexing.CPP_HEADERS]
        rows = self._pull.head.grep("^(using|typedef) ", headers)
        found = defaultdict(list)
        for _, line in rows:
            text = " ".join(line.decode("latin-1").split())
            for alias in declared_by(Statement("plain", 0, 0, text)):
                found[alias.name].append(alias)
        return {
            name: each[0]
            for name, each in found.items()
            if len({width_of_type(alias.type) for alias in each}) == 1
            and width_of_type(name) in (Width.UNKNOWN, Width.CHOSEN)
            and width_of_type(each[0].type) in (Width.NARROW, Width.WIDE)
        }

    @functools.cached_property
    def is_restructuring(self) -> bool:
        """Among so many changes, what seems to be lost has more often found another form."""
        return sum(side.count("\n") for side in self._code) > _RESTRUCTURING_LINES

    @functools.cached_property
    def means_to_wait_less(self) -> bool:
        """Whether the author calls some synchronisation needless, and so has weighed it."""
        subjects = (self._pull.title, *(commit.subject for commit in self._pull.commits))
        return any(map(_WAITS_LESS.match, subjects))

    def _gain(self, pattern: re.Pattern[str]) -> int:
        added, removed = self._code
        return len(pattern.findall(added)) - len(pattern.findall(removed))

    @functools.cached_property
    def _code(self) -> tuple[str, str]:
        files = (f for f in self._pull.files.values() if lexing.is_cpp(f.path, f.text or b""))
        edits = [edit for file in files if file.text or file.patch.deleted for edit in file.edits]
        return (
            _code_of(line for edit in edits for line in edit.added),
            _code_of(line for edit in edits for line in edit.removed),
        )

    @functools.cached_property
    def _removed_unspaced(self) -> str:
        return "".join(self._code[1].split())


def _code_of(lines: Iterable[bytes]) -> str:
    return re.sub(r"//.*", "", b"".join(lines).decode("latin-1"))
