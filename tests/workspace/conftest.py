import itertools
import threading

import pytest

from gpusleuth.execute import probe
from gpusleuth.workspace.overlay import NO_OVERLAY
from gpusleuth.workspace.recipe import Recipe, Stage, Test
from gpusleuth.workspace.setup import Setup
from gpusleuth.workspace.worktree import Revision


class Probes:
    """Builds and tests single commits, as one run of a search would."""

    def __init__(self, repo, logs, build=None, test="true", env=None, **test_options):
        stages = (Stage("build", build=build),) if build else ()
        recipe = Recipe(env=env or {}, stages=stages, test=Test(test, **test_options))
        self.job = probe.Job("run", str(repo.root), recipe, NO_OVERLAY)
        self._logs = (logs / f"{number}.log" for number in itertools.count())

    def build(self, commit, slot=None, fresh=False):
        self.log = next(self._logs)
        request = probe.BuildRequest(
            self.job, Setup(Revision(commit)), slot, False, str(self.log), fresh=fresh
        )
        return probe.build(request, threading.Event())

    def run(self, commit, slot):
        self.log = next(self._logs)
        command = self.job.recipe.test.command
        request = probe.RunRequest(
            self.job, Setup(Revision(commit)), slot, command, str(self.log), 60
        )
        return probe.run(request, threading.Event()).outcome

    def printed(self, commit, slot="1", fresh=False):
        """What the test prints at that commit. Its outcome is left in `outcome`."""
        self.built = self.build(commit, slot, fresh)
        assert self.built.failure is None, self.log.read_text()
        self.outcome = self.run(commit, self.built.slot)
        return self.log.read_text().strip()

    @property
    def topics(self):
        return {note.topic for note in self.outcome.notes}


@pytest.fixture
def probes(repo, tmp_path):
    return lambda **recipe: Probes(repo, tmp_path / "logs", **recipe)
