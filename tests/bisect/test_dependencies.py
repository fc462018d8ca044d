"""A culprit that moves a dependency: a pin in a file, or a subtree."""

import histories
import pytest
from histories import NO_PROOF
from support import GitRepo

from gpusleuth import api
from gpusleuth.formats import patches
from gpusleuth.spaces.commits.moved_pins import moved_pins, rewritten

CHECK = 'grep -qx 0 {} || {{ echo "error: wrong state"; exit 1; }}'
OLD, NEW = "1a" * 20, "2b" * 20


def library(folder, files):
    repo = GitRepo(folder)
    return repo, [repo.commit(f"Library {n}", each) for n, each in enumerate(files)]


def fetching(clone, pin, into):
    return f"mkdir -p {into} && git -C {clone.root} archive $(cat {pin}) | tar -xC {into}"


def links(result):
    return [(link.name, link.after) for link in result.chain]


def test_pins_are_followed_through_two_repositories(repo, tmp_path):
    inner, inners = library(tmp_path / "llvm", [{"state": s} for s in "0011"])
    outer, outers = library(tmp_path / "triton", [{"llvm-hash.txt": inners[n]} for n in (0, 3, 3)])
    good, bump = (repo.commit("Bump", {"pin": outers[n]}) for n in (0, 2))
    untouched = histories.snapshot(outer.root)
    result = api.bisect(
        good,
        repo=repo.root,
        build=f"{fetching(outer, 'pin', 'a')} && {fetching(inner, 'a/llvm-hash.txt', 'b')}",
        test=CHECK.format("b/state"),
        dependencies=[str(inner.root), str(outer.root)],
        skip_checks=NO_PROOF,
    )
    assert links(result) == [(None, bump), ("triton", outers[1]), ("llvm", inners[2])]
    assert (result.culprit.sha, result.culprit.submodule) == (inners[2], "llvm")
    assert histories.snapshot(outer.root) == untouched


@pytest.mark.parametrize(("states", "culprit"), [("0111", 1), ("0011", None)])
def test_each_commit_is_tested_with_the_caller_that_fits_it(repo, tmp_path, states, culprit):
    files = [{"state": s, "api": api_name} for s, api_name in zip(states, "aabb", strict=True)]
    clone, shas = library(tmp_path / "lib", files)
    good = repo.commit("Start", {"pin": shas[0], "uses": "a"})
    bump = repo.commit("Bump", {"pin": shas[3], "uses": "b"})
    result = api.bisect(
        good,
        repo=repo.root,
        build=f"{fetching(clone, 'pin', 'lib')} && cmp uses lib/api",
        test=CHECK.format("lib/state"),
        dependencies=[str(clone.root)],
        skip_checks=NO_PROOF,
    )
    assert result.culprit.sha == (shas[culprit] if culprit else bump)
    assert ("either may be to blame" in " ".join(result.warnings)) == (culprit is None)


def test_a_clone_in_which_the_build_checks_out_our_commits_stays_whole(repo, tmp_path):
    text = "a={0}" + "\n" * 9 + "b={0}\n"
    clone, shas = library(tmp_path / "lib", [{"lib.sh": text.format(n)} for n in (0, 1)])
    good, _ = (repo.commit("Bump", {"pin": sha}) for sha in shas)
    options = {
        "build": f"git -C {clone.root} checkout -q $(cat pin) && cp {clone.root}/lib.sh .",
        "test": ". ./lib.sh; [ $b = 0 ]",
        "dependencies": [str(clone.root)],
        "skip_checks": NO_PROOF,
    }
    first = api.bisect(good, repo=repo.root, **options)
    result = api.bisect_resume(repo=repo.root, hunks=True)
    assert (result.chain[-1].name, result.steps[: len(first.steps)]) == (
        "lib/lib.sh:10",
        first.steps,
    )
    assert clone.git("fsck", "--no-dangling") == ""


def test_without_a_clone_the_pin_is_named_with_the_next_command(repo):
    good, _ = (repo.commit("Bump", {"cmake/llvm-hash.txt": sha}) for sha in (OLD, NEW))
    result = api.bisect(good, repo=repo.root, test="grep -q 1a cmake/*", skip_checks=NO_PROOF)
    step = result.next_steps[0]
    assert f"cmake/llvm-hash.txt:1 from {OLD[:12]} to {NEW[:12]}" in step
    assert "--test 'grep -q 1a cmake/*'" in step
    assert "--dependency DIR" in step


@pytest.mark.parametrize("squash", [[], ["--squash"]])
def test_a_subtree_import_is_entered(repo, tmp_path, squash):
    clone, shas = library(
        tmp_path / "lib", [{"state": s, "n": str(n)} for n, s in enumerate("0011")]
    )
    repo.commit("Start", {"main": ""})
    repo.git("fetch", "-q", clone.root)
    repo.git("subtree", "add", "-q", "--prefix=third_party/lib", *squash, shas[0])
    good = repo.commit("Our own change", {"third_party/lib/ours": ""})
    repo.git("subtree", "merge", "-q", "--prefix=third_party/lib", *squash, shas[3], "-m", "Update")
    test = f"cat third_party/lib/ours && {CHECK.format('third_party/lib/state')}"
    result = api.bisect(good, repo=repo.root, test=test, skip_checks=NO_PROOF)
    assert links(result) == [(None, repo.git("rev-parse", "HEAD")), ("third_party/lib", shas[2])]


@pytest.mark.parametrize(
    ("path", "line", "old", "new", "is_evident"),
    [
        ("CMakeLists.txt", "  GIT_TAG {})\r", "v1.2.0", "v1.10.0", True),
        ("deps.cmake", "URL https://example.invalid/archive/{}.tar.gz", OLD, NEW, True),
        ("requirements.txt", "lib @ git+https://example.invalid/lib.git@{}", "1a2b3c4", NEW, True),
        ("ci_commit_pins/xla.txt", "{}", "r2.5", "r2.6", True),
        ("deps.cmake", "URL_HASH SHA1={}", OLD, NEW, False),
        ("main.c", "int size = {};", "1024", "2048", False),
    ],
)
def test_a_pin_is_recognised_and_rewritten(path, line, old, new, is_evident):
    before, after = line.format(old), line.format(new)
    diff = f"--- a/{path}\n+++ b/{path}\n@@ -1 +1,3 @@\n-{before}\n+# Moved\n+\n+{after}\n"
    (pin,) = moved_pins(patches.parse(diff.encode()))
    assert (pin.old, pin.new, pin.old_line, pin.line) == (old, new, 1, 3)
    assert pin.is_evident == is_evident
    assert rewritten(after.encode(), 1, new, "abc") == line.format("abc").encode()
