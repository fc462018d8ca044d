"""Clues from the ends save builds and runs, and a wrong clue never changes the answer."""

import random

import histories
import monorepo
import pytest
from histories import REGRESSED, WORKS, culprit_of
from simulation import Graph, World, simulate

from gpusleuth.git import Repository
from gpusleuth.search.points import Point
from gpusleuth.search.space import Clues
from gpusleuth.spaces.commits import relevance
from gpusleuth.spaces.commits.lines import CommitLines


def searched(ran):
    return [step for step in ran.json["steps"] if step["phase"] == "search"]


def test_only_commits_that_reach_the_test_through_the_build_graph_are_halved(repo):
    shas = monorepo.write(repo, 200, relevant=(9, 20, 31, 180), culprit=31)
    ran = histories.bisect(repo, shas[0], build=monorepo.BUILD, test=monorepo.TEST)
    assert culprit_of(ran) == shas[31]
    assert len(searched(ran)) <= 4


def test_an_equal_build_is_not_tested_again(repo):
    """Every commit edits a source, and the build drops the comment that they change."""

    def files_at(n):
        return {"src/program.sh": f"# {n}\n{REGRESSED if n >= 11 else WORKS}\n"}

    shas = histories.write(repo, 16, files_at)
    build = "mkdir -p out && grep -v '^#' src/program.sh > out/program.sh"
    ran = histories.bisect(repo, shas[0], build=build)
    assert culprit_of(ran) == shas[11]
    assert {step["runs"] for step in searched(ran)} == {0}
    for step in searched(ran):
        assert step["verdict"] == ("bad" if shas.index(step["sha"]) >= 11 else "good")


def test_a_file_that_the_test_only_asks_about_tells_builds_apart(repo):
    def files_at(n):
        return {"check.sh": f"# {n >= 14}\ntest ! -e flag", "flag": "" if n >= 5 else None}

    shas = histories.write(repo, 16, files_at)
    ran = histories.bisect(repo, shas[0], build=None, test="sh check.sh")
    assert culprit_of(ran) == shas[5]
    assert len(searched(ran)) <= 3


def test_weights_follow_the_files_and_none_is_zero(repo):
    edited = {1: "docs/a.md", 2: "lib/a.c", 3: "lib/b.c", 4: "CMakeLists.txt", 5: "other/b.c"}
    shas = histories.write(repo, 5, lambda n: {p: str(n >= at) for at, p in edited.items()})
    clues = Clues(*map(frozenset, (["lib/a.c", "lib/b.c"], ["CMakeLists.txt"], ["b.c"])))
    docs, source, named, cmake, other = relevance.weights_of(Repository(repo.root), shas, "", clues)
    assert 0 < docs == other < cmake < source < named


class Misled(CommitLines):
    def weights(self, line, clues):
        return [1.0 if int(point.id) % 16 == 0 else 1e-3 for point in line.points[1:]]


@pytest.mark.parametrize("rate", [1.0, 0.4])
@pytest.mark.parametrize("seed", range(6))
def test_a_wrong_prior_never_changes_the_answer(seed, rate):
    rng, graph = random.Random(seed), Graph.straight(64)
    culprit = str(16 * rng.randint(1, 4) - rng.randint(1, 3))
    space = Misled(graph, Point("0"), Point("64"), paths=(), first_parent=False)
    assert simulate(World(graph, culprit, rng, after=rate), space=space).named == {culprit}


def test_builds_that_only_look_equal_cost_a_few_runs_and_not_the_answer(repo, tmp_path):
    """What decides the test lies outside the slot, where no fingerprint looks."""

    def files_at(n):
        return {"verdict": REGRESSED if n >= 5 else WORKS, "check.sh": f"# {n >= 14}\n"}

    shas = histories.write(repo, 16, files_at)
    outside = f"{tmp_path}/$(pwd | cksum | cut -d' ' -f1)"
    build, test = f"cp verdict {outside}", f"sh check.sh; sh {outside}"
    ran = histories.bisect(repo, shas[0], build=build, test=test)
    assert culprit_of(ran) == shas[5]
    assert sum(step["runs"] for step in ran.json["steps"]) < 80


NO_CLUES = Clues(frozenset(), frozenset(), frozenset())


def test_a_message_that_shares_rare_words_with_the_test_weighs_more_but_not_all(repo):
    subjects = ["Start", "Tidy the solver", "Speed up the FFT solver", "Fix the solver", "Rename"]
    shas = [repo.commit(subject, {"a.c": subject}) for subject in subjects]
    test = "build/tests --gtest_filter=FftSolver.*"
    weights = relevance.weights_of(Repository(repo.root), shas, "", NO_CLUES, test)
    tidy, fft, fix, rename = weights
    assert fft > tidy == fix > rename > sum(weights) / len(weights) / 2


def test_a_merge_weighs_as_much_as_the_commits_in_it_that_can_matter(repo):
    start = repo.commit("Start", {"a.c": "", "b.c": ""})
    repo.git("checkout", "-qb", "side")
    for n, path in enumerate(["b.c", "notes", "b.c", "b.c"]):
        repo.commit("Side", {path: str(n)})
    repo.git("checkout", "-q", "-")
    plain = repo.commit("Plain", {"a.c": "1"})
    repo.git("merge", "-q", "--no-edit", "side")
    git = Repository(repo.root)
    chain = [start, plain, git.find_commit("HEAD")]
    clues = Clues(frozenset(["a.c", "b.c"]), frozenset(), frozenset())
    assert relevance.weights_of(git, chain, "", clues) == [1, 3]
