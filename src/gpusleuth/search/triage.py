"""Test both ends, and learn what tells them apart. Or say why there is nothing to bisect."""

from collections.abc import Sequence

from gpusleuth.errors import InputError
from gpusleuth.search import controls, seeds
from gpusleuth.search.actions import Action, Batch, Conclusion, Ending, Probe
from gpusleuth.search.entries import Built, Ran, RestartedClean, TriageDone, has_shared_files
from gpusleuth.search.evidence.observations import values_of
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.points import Point
from gpusleuth.search.verdicts import metric, signature
from gpusleuth.search.verdicts.judge import Criterion, criterion_for, judge, judge_build_failure
from gpusleuth.stats import could_hide
from gpusleuth.testlog.outcome import Outcome
from gpusleuth.units import count, duration

#: A test that fails one time in ten passes this many runs once in a thousand.
RUNS_TO_SEE_A_FAILURE = 66
#: A good end that fails this often in a row always fails. Time-outs are too slow for as many.
_RUNS_TO_SEE_A_PASS = 20
_TIMEOUTS_TO_SEE_A_PASS = 6
_RUNS_WHEN_CHEAP = 2


def triage(state: SearchState) -> Action:
    if state.settings.goal == "manual":
        return TriageDone(Criterion())
    return _Triage(state).decide()


class _Triage:
    def __init__(self, state: SearchState) -> None:
        self._state = state
        self._settings = settings = state.settings
        self._good, self._bad = settings.good, settings.bad
        self._at_good = [ran for ran in state.runs_at(self._good) if ran.purpose != "seed"]
        self._at_bad = [ran for ran in state.runs_at(self._bad) if ran.purpose != "seed"]
        self._passes = [ran.outcome for ran in self._at_good if ran.outcome.succeeded]

    def decide(self) -> Action:
        # The good end goes first, since its time sets the time-out for a bad end that hangs.
        if action := self._check_runs(self._good, self._at_good):
            return action
        if self._settings.goal != "metric" and (action := self._check_good_passes()):
            return action
        if action := self._check_runs(self._bad, self._at_bad):
            return action
        if self._settings.goal == "metric":
            return self._learn_metric()
        return self._learn_failure()

    def _probe(self, point: Point, runs: int = 1, *, until_failure: bool = False) -> Batch:
        retry = bool(self._state.failed_builds_at(point))
        return Batch((Probe(point, "triage", runs, until_failure, clean=retry),))

    def _stop(self, status: Ending, reason: str, *ends: Point) -> Action:
        """Never on the word of a build that might be stale, or that another has replaced."""
        state = self._state
        is_clean = all(any(ran.clean for ran in state.runs_at(end)) for end in ends)
        built = {entry.point for entry in state.entries if isinstance(entry, Built)}
        was_alone = len(built) <= (1 if self._good in ends else 2)
        if state.is_restarted or (is_clean and was_alone and self._shares_nothing(status)):
            return Conclusion(status, reason)
        return RestartedClean(
            f"{reason.rstrip('.')}. To be sure, both ends were tried from clean, one at a time."
        )

    def _shares_nothing(self, status: Ending) -> bool:
        """A bad end that passes may have been answered from what the good end left behind."""
        if status != "bad-passes":
            return True
        is_serial = self._settings.jobs == 1 and not self._settings.is_remote
        return is_serial and not has_shared_files(self._state.entries)

    def _name(self, end: Point) -> str:
        which, label = "good" if end == self._good else "bad", self._state.space.label(end)
        return f"The {which} side" if label == which else f"The {which} end {label}"

    def _may_run_again(self, runs: Sequence[Ran], most: int) -> bool:
        if self._settings.is_deterministic:
            return False
        spent = sum(ran.outcome.seconds for ran in runs)
        return len(runs) < 2 or (len(runs) < most and spent < self._settings.triage_seconds)

    def _check_runs(self, end: Point, runs: Sequence[Ran]) -> Action | None:
        """Whether the end builds, and its test runs at all."""
        failed = self._state.failed_builds_at(end)
        if len(failed) >= 2 and (failure := failed[-1].failure):
            if failure.command_missing and end == self._good:
                return self._missing_command(failure)
            return Conclusion(
                "unbuildable", f"{self._name(end)} {judge_build_failure(failure).reason}"
            )
        if failed or not runs:
            return self._probe(end)
        last = runs[-1].outcome
        if any(self._did_run(ran.outcome) for ran in runs):
            return None
        if self._may_run_again(runs, RUNS_TO_SEE_A_FAILURE if self._settings.has_seed else 2):
            return self._probe(end)
        if last.command_missing and end == self._good and (action := self._missing_command(last)):
            return action
        if last.not_run:
            status: Ending = "unbuildable" if self._settings.goal == "build" else "no-tests"
            return self._stop(status, f"{self._name(end)}: {last.not_run}.", end)
        if last.failed and end == self._good:
            return self._good_fails()
        if last.failed:
            reason = (
                f"{self._name(end)} fails ({signature.describe_failure(last)}), and a benchmark "
                "that fails measures nothing. If its exit status means nothing, add `|| true`."
            )
        else:
            reason = f"{self._name(end)} printed nothing that --metric matches."
        return self._stop("no-tests", reason, end)

    def _did_run(self, outcome: Outcome) -> bool:
        if self._settings.goal == "metric":
            return outcome.measurement is not None
        return not outcome.not_run

    def _missing_command(self, outcome: Outcome) -> Action | None:
        """Missing at both ends, it is a mistake in the command and not a fact of the history."""
        at_bad = [built.failure for built in self._state.failed_builds_at(self._bad)]
        at_bad += [ran.outcome for ran in self._at_bad]
        if not at_bad:
            return self._probe(self._bad)
        detail = outcome.not_run or outcome.lines[0]
        if at_bad[-1] and at_bad[-1].command_missing:
            raise InputError(
                f"A command was not found at either end: {detail}",
                f"Check its spelling and PATH. {self._state.space.where_commands_run}".strip(),
            )
        if outcome.not_run:
            return None
        return Conclusion("unbuildable", f"{self._name(self._good)} does not build: {detail}")

    def _check_good_passes(self) -> Action | None:
        if self._passes:
            wanted = _RUNS_WHEN_CHEAP if self._state.is_cheap() else 1
            return self._probe(self._good) if len(self._at_good) < wanted else None
        last = self._at_good[-1].outcome
        if last.command_missing and self._settings.goal == "build":
            return self._missing_command(last)
        most = _TIMEOUTS_TO_SEE_A_PASS if last.timed_out else _RUNS_TO_SEE_A_PASS
        if self._may_run_again(self._at_good, most):
            return self._probe(self._good)
        return self._good_fails()

    def _good_fails(self) -> Action:
        how = signature.describe_failure(self._at_good[-1].outcome)
        runs = count(len(self._at_good), "run")
        return self._stop(
            "good-fails", f"{self._name(self._good)} never passed in {runs}: {how}", self._good
        )

    def _learn_metric(self) -> Action:
        good, bad = values_of(self._at_good), values_of(self._at_bad)
        in_budget = all(
            self._may_run_again(r, metric.MOST_RUNS) for r in (self._at_good, self._at_bad)
        )
        if criterion := metric.criterion_for(good, bad, is_final=not in_budget):
            return TriageDone(criterion)
        is_too_few = min(len(good), len(bad)) < metric.FEWEST_RUNS
        may_still_differ = in_budget and not metric.are_constant(good, bad)
        is_bounded = len(self._at_good) + len(self._at_bad) < 4 * metric.MOST_RUNS
        if (is_too_few or may_still_differ) and is_bounded:
            return self._sample_both(len(good), len(bad))
        return self._stop("no-culprit", metric.describe_alike(good, bad), self._good, self._bad)

    def _sample_both(self, at_good: int, at_bad: int) -> Batch:
        """In turns, so that a machine that drifts affects both ends alike."""
        ends = (self._good, self._bad) if at_good <= at_bad else (self._bad, self._good)
        fewer = min(at_good, at_bad)
        # Where each turn costs a build, the turns grow faster.
        runs = max(
            metric.FEWEST_RUNS, 2 * fewer if self._state.health.one_at_a_time else fewer // 2
        )
        return Batch(tuple(Probe(end, "triage", runs) for end in ends), together=True)

    def _learn_failure(self) -> Action:
        failed = [ran for ran in self._at_bad if ran.outcome.failed]
        failures = [ran for ran in failed if self._is_sought(ran.outcome)]
        most = RUNS_TO_SEE_A_FAILURE
        if not failed and self._is_only_slow():
            reason = (
                f"{self._name(self._bad)} passes, but takes "
                f"{duration(self._at_bad[-1].outcome.seconds)} where the good end takes "
                f"{duration(self._passes[-1].seconds)}. To find that slowdown, give a --timeout "
                "between the two, or --metric."
            )
            return self._stop("bad-passes", reason, self._bad)
        if not failures:
            if self._may_run_again(self._at_bad, most) and len(failed) < _TIMEOUTS_TO_SEE_A_PASS:
                return self._look_for_failure()
            return self._stop("bad-passes", self._describe_passing_bad_end(failed), self._bad)
        if self._wants_sharing_experiment():
            return controls.control(self._state)
        can_go_on = self._may_run_again(self._at_bad, 2 * most)
        if self._state.may_pin_seed:
            choice = seeds.choose(self._state, failures)
            if isinstance(choice, Batch):
                return choice
            if choice is not None:
                return self._learn_from_seed(choice)
            if can_go_on and seeds.wants_another(self._state, failures):
                return self._look_for_failure()
        criterion, times_seen = self._criterion([ran.outcome for ran in failures], self._passes)
        if times_seen < 2 and not self._settings.is_deterministic and self._state.is_cheap():
            if can_go_on and len(failures) < _RUNS_TO_SEE_A_PASS:
                return self._look_for_failure()
            if len(failures) == 1 and len(self._at_bad) >= most:
                return self._stop("bad-passes", self._describe_passing_bad_end(failed), self._bad)
        return self._adopt(criterion, self._passes)

    def _is_sought(self, failure: Outcome) -> bool:
        if self._settings.expect:
            return failure.expected
        earlier = self._settings.earlier
        return earlier is None or judge(failure, earlier).verdict == "bad"

    def _is_only_slow(self) -> bool:
        expected = self._state.timeouts.expected
        slow = [ran for ran in self._at_bad if expected and ran.outcome.seconds > expected]
        return len(slow) >= 2

    def _wants_sharing_experiment(self) -> bool:
        """With the bad end built, the good end fails if builds install into one place."""
        state, settings = self._state, self._settings
        tests_latest_build = (
            state.health.one_at_a_time or settings.in_place or settings.is_deterministic
        )
        is_wanted = "separate-builds" not in settings.skipped_checks and not tests_latest_build
        return is_wanted and state.health.last_sound_control < 0

    def _look_for_failure(self) -> Batch:
        left = -len(self._at_bad) % RUNS_TO_SEE_A_FAILURE or RUNS_TO_SEE_A_FAILURE
        runs = min(left, max(1, len(self._at_bad) // 4))
        return self._probe(self._bad, runs, until_failure=True)

    def _learn_from_seed(self, seed: int) -> Action:
        failures, passes = (
            [ran.outcome for ran in self._state.runs_at(end) if ran.seed == seed]
            for end in (self._bad, self._good)
        )
        return self._adopt(self._criterion(failures, passes, seed)[0], passes)

    def _criterion(
        self, failures: Sequence[Outcome], passes: Sequence[Outcome], seed: int | None = None
    ) -> tuple[Criterion, int]:
        if self._settings.is_deterministic:
            learned, times_seen = signature.of_build(failures[0]), 1
        else:
            learned, times_seen = signature.learn(failures, passes)
        expect = self._settings.expect
        criterion = criterion_for(learned, failures, passes, expect, seed)
        return criterion, len(failures) if expect else times_seen

    def _adopt(self, criterion: Criterion, passes: Sequence[Outcome]) -> Action:
        judgements = [judge(outcome, criterion) for outcome in passes]
        if any(judgement.verdict == "good" for judgement in judgements):
            return TriageDone(criterion)
        if self._settings.has_seed and self._may_run_again(self._at_good, RUNS_TO_SEE_A_FAILURE):
            return self._probe(self._good)
        return self._stop(
            "no-tests", f"{self._name(self._good)}: {judgements[-1].reason}.", self._good
        )

    def _describe_passing_bad_end(self, failed: Sequence[Ran]) -> str:
        name, runs = self._name(self._bad), len(self._at_bad)
        if self._settings.is_deterministic and not failed:
            return f"{name} does not show the regression."
        if not failed:
            hidden = could_hide(runs)
            return (
                f"{name} passed all {runs} runs; a failure rate under {hidden:.0%} could still "
                "hide."
            )
        how = signature.describe_failure(failed[-1].outcome)
        if self._settings.expect and not failed[-1].outcome.expected:
            return f"{name} fails, but its output does not match --expect: {how}"
        if not self._is_sought(failed[-1].outcome):
            return f"{name} fails, but not as it did in the search before this one: {how}"
        return f"{name} failed once in {runs} runs, and never again: {how}"
