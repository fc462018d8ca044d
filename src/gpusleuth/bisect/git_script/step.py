"""What the script of `--emit-script` asks of gpusleuth at each step of `git bisect run`."""

from pathlib import Path

import msgspec

from gpusleuth import storage
from gpusleuth.bisect import runs
from gpusleuth.custody import Custody
from gpusleuth.errors import GpusleuthError, InputError
from gpusleuth.events import Listener
from gpusleuth.git import Repository
from gpusleuth.process import Exit
from gpusleuth.records import Record
from gpusleuth.safekeeping import Keeper
from gpusleuth.search.verdicts.judge import Criterion, Judgement, judge
from gpusleuth.spaces.settings import Settings
from gpusleuth.testlog import read_outcome
from gpusleuth.testlog.outcome import Outcome
from gpusleuth.workspace import pinning
from gpusleuth.workspace.in_place import UsersCheckout, staged_trees
from gpusleuth.workspace.outdated import invalidate_outputs
from gpusleuth.workspace.worktree import Trees, changed_between

#: `timeout` exits with the first, or with the second if it had to kill.
_TIMEOUT_STATUSES = (124, 137)
_DEFAULT_SEED = 1


class _Learned(Record, frozen=True):
    criterion: Criterion | None


class _LastStep(Record, frozen=True):
    trees: Trees
    #: When `git bisect start` ran, which tells one bisect from the next.
    bisect_started: int


class ScriptStep:
    """`file` holds the script's settings. What is learned from the two ends goes beside it."""

    def __init__(self, file: Path, listener: Listener) -> None:
        try:
            settings = msgspec.json.decode(file.read_bytes(), type=Settings)
        except msgspec.DecodeError as error:
            raise InputError(
                f"{file} does not hold a script's settings: {error}.",
                "Write the script again with --emit-script.",
            ) from None
        # The script may be run in another clone than the one that it was written in.
        self._repository = Repository.around()
        self._settings = msgspec.structs.replace(settings, repository=str(self._repository.root))
        self._learned = file.with_suffix(".learned")
        self._last_step = file.with_suffix(".last-step")
        self._pinned = file.with_suffix(".pinned")
        self._listener = listener

    def seed(self) -> int:
        criterion = self._criterion()
        if criterion is None or criterion.seed is None:
            return _DEFAULT_SEED
        return criterion.seed

    def judge(self, log: Path, status: int, seconds: float) -> Judgement:
        """`log` and `status` are the test's, or those of the build that failed if there is none."""
        outcome = self._read(log, status, seconds)
        if criterion := self._criterion():
            return judge(outcome, criterion)
        self._listener.warn(
            "The two ends did not show what the regression looks like, so a different failure "
            "may be taken for it, and a commit that skips any test is skipped."
        )
        return _judge_without_criterion(outcome, self._settings.recipe.test.expect)

    def pin(self, *, undo: bool) -> None:
        keeper = Keeper(self._repository.root)
        try:
            if not undo:
                pins = pinning.pins_for(self._repository, self._settings.overlay)
                storage.write_whole(self._pinned, msgspec.json.encode(pins))
                pinning.pin(self._repository, pins, keeper)
            elif self._pinned.exists():
                pins = msgspec.json.decode(self._pinned.read_bytes(), type=pinning.Pins)
                pinning.unpin(self._repository, pins, keeper)
                self._pinned.unlink()
        finally:
            for notice in keeper.notices(pinning.KEPT_NOTICE):
                self._listener.warn(notice)

    def refresh(self) -> None:
        """Have the build redo what it would wrongly keep from the commit that it last built."""
        root, recipe = self._repository.root, self._settings.recipe
        start = self._repository.git_path("BISECT_START")
        started = start.stat().st_mtime_ns if start.exists() else 0
        now = _LastStep(staged_trees(self._repository), started)
        last = None
        changed = []
        if self._last_step.exists():
            last = msgspec.json.decode(self._last_step.read_bytes(), type=_LastStep)
            changed += changed_between(root, last.trees, now.trees)
        if last is None or last.bisect_started != started:
            # The user's own build is most likely of the commit that they started from.
            origin = start.read_text().strip() if started else self._settings.new
            changed += changed_between(root, {"": origin}, now.trees)
        if changed:
            touched = recipe.stages_touched_by(changed)
            current = [stage.name for stage in recipe.stages if stage.name not in touched]
            custody, checkout = Custody(root, "script"), UsersCheckout(self._repository)
            custody.begin(will_build=False)
            try:
                for note in invalidate_outputs(checkout, recipe, current, changed, custody):
                    self._listener.warn(note)
            finally:
                for notice in custody.end("Outdated files were invalidated", put_back=False):
                    self._listener.warn(notice)
        storage.write_whole(self._last_step, msgspec.json.encode(now))

    def _read(self, log: Path, status: int, seconds: float) -> Outcome:
        test = self._settings.recipe.test
        if self._settings.goal == "build":
            ended = Exit(status, seconds)
            return read_outcome.read_failed_build(log, ended, self._repository.root, test.expect)
        # The shell counts whole seconds.
        used_its_time = test.timeout is not None and seconds >= int(test.timeout)
        ended = Exit(status, seconds, timed_out=used_its_time and status in _TIMEOUT_STATUSES)
        return read_outcome.read_test(log, ended, expect=test.expect, line_format=test.line_format)

    def _criterion(self) -> Criterion | None:
        if not self._learned.exists():
            self._listener.note("Testing both ends once, to learn the failure.")
            try:
                criterion = runs.learn_failure(self._settings, self._listener)
            except GpusleuthError as error:
                self._listener.warn(str(error))
                criterion = None
            storage.write_whole(self._learned, msgspec.json.encode(_Learned(criterion)))
        return msgspec.json.decode(self._learned.read_bytes(), type=_Learned).criterion


def _judge_without_criterion(outcome: Outcome, expect: str | None) -> Judgement:
    if outcome.command_missing:
        return Judgement("skip", "a command is missing")
    if outcome.failed and expect is None:
        if outcome.casts_doubt_on_machine:
            return Judgement("skip", "it hung or met a GPU fault, which may be the machine's doing")
        return Judgement("bad", "failed")
    if outcome.succeeded and outcome.skipped:
        return Judgement("skip", f"{outcome.skipped[0]} did not run")
    return judge(outcome, Criterion(expect=expect))
