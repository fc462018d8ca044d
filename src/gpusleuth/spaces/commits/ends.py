"""Turn what the user typed for the two ends into a range."""

import re

from gpusleuth.errors import InputError
from gpusleuth.events import Listener, Question
from gpusleuth.git import Repository
from gpusleuth.spaces.commits.moving_ends import Ancestors
from gpusleuth.spaces.settings import Asked

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_UNIT = r"(?:second|minute|hour|day|week|month|year)s?"
_NUMBER = r"(?:\d+|an?|one|two|three|four|five|six|seven|eight|nine|ten)"
_DAY = rf"\d{{4}}-\d\d?-\d\d?|{_MONTH} \d\d?,? \d{{4}}|\d\d? {_MONTH},? \d{{4}}"
# Git reads any text at all as a date, a mistyped tag included, so dates are recognised here.
_DATE = re.compile(
    rf"(?:{_NUMBER}[ .]?{_UNIT}[ .])+ago|yesterday|last[ .](?:{_UNIT}|\w+day)"
    rf"|(?P<day>{_DAY})|(?:{_DAY})[T ]\d\d?:\d\d.*",
    re.IGNORECASE,
)
_CANDIDATES_SHOWN = 5


def resolve(
    repository: Repository, good: str | None, bad: str, *, find_fix: bool, listener: Listener
) -> tuple[str, str, Asked | None]:
    """The older end, the newer, and what was asked for where those two may have to move.

    When a fix is sought, either may be given as the good one.
    """
    if good is None and not find_fix:
        return _with_no_good_end(repository, _commit_for(repository, bad, "HEAD", listener))
    good = good or "HEAD"
    newest = repository.find_commit(bad) or "HEAD"
    first = _commit_for(repository, good, newest, listener)
    second = _commit_for(repository, bad, first if find_fix else "HEAD", listener)
    if first == second:
        raise InputError(
            f"The good and the bad end are the same commit, {first[:12]}.",
            "Give --bad a commit from before the fix."
            if find_fix
            else "Give --good a commit from before the failure began.",
        )
    base = repository.merge_base(first, second)
    if base is None:
        raise _unrelated(repository, good, bad)
    if find_fix and base in (first, second):
        return base, second if base == first else first, None
    if base == second:
        raise InputError(
            f"The good end {good} is newer than the bad end {bad}.",
            "Swap them; or add --find-fix to find the commit that made the test pass.",
        )
    return base, first if find_fix else second, Asked(first, second)


def _with_no_good_end(repository: Repository, bad: str) -> tuple[str, str, Asked]:
    ancestors = Ancestors(repository, bad)
    if (distance := next(ancestors.distances(), None)) is None:
        remedy = "Run `git fetch --unshallow`." if repository.is_shallow() else "Check --bad."
        raise InputError(f"There is no commit before {bad[:12]} in this clone.", remedy)
    return ancestors.at(distance), bad, Asked(None, bad)


def _unrelated(repository: Repository, good: str, bad: str) -> InputError:
    problem = f"The good end {good} is not an ancestor of the bad end {bad}"
    if repository.is_shallow():
        remedy = "Get its history with `git fetch --unshallow`."
        return InputError(f"{problem} in this shallow clone.", remedy)
    return InputError(
        f"{problem}: their histories are unrelated.", "Choose a commit from `git log`."
    )


def _commit_for(repository: Repository, typed: str, tip: str, listener: Listener) -> str:
    if sha := repository.find_commit(typed):
        return sha
    date = _DATE.fullmatch(typed.strip())
    if date is None:
        raise repository.unknown_revision(typed)
    # Git fills in a missing time of day with the present one, and does not read "a" as 1.
    moment = f"{date[0]} 00:00:00" if date["day"] else re.sub(r"(?i)^an?\b", "1", date[0])
    limits = ("--first-parent", f"-{_CANDIDATES_SHOWN}", f"--before={moment}")
    rows = repository.text("log", *limits, "--format=%H %ci  %s", tip, "--").splitlines()
    if not rows:
        remedy = "Run `git fetch --unshallow`." if repository.is_shallow() else "Give a later date."
        raise InputError(f"No commit in this clone is older than {typed!r}.", remedy)
    commits = [row.split(" ", 1) for row in rows]
    choice = "1"
    if listener.can_ask:
        for number, (sha, description) in enumerate(commits, 1):
            listener.note(f"{number}. {sha[:12]} {description}")
        numbers = [str(number + 1) for number in range(len(commits))]
        choice = listener.ask(Question(f"Which commit stands for {typed!r}?", numbers, "1")) or "1"
    sha, description = commits[int(choice) - 1]
    listener.note(f"{typed!r} is {sha[:12]} {description}")
    return sha
