"""--copy, --pin and --patch."""

import histories
import pytest
from support import write_files

from gpusleuth import api
from gpusleuth.bisect.options import settings_for
from gpusleuth.events import SILENT
from gpusleuth.git import Repository
from gpusleuth.workspace.overlay import fit_of_patches
from gpusleuth.workspace.worktree import Revision, Worktree

CHECK = 'grep -qx 0 state || { echo "error: wrong state"; exit 1; }\n'


def overlay_of(repo, good, bad="HEAD", **options):
    return settings_for(good, bad, {"repo": repo.root, "test": "true", **options}, SILENT).overlay


@pytest.mark.parametrize("in_place", [False, True])
def test_an_untracked_test_and_a_fix_reach_every_commit(repo, in_place):
    def files_at(n):
        return {"state": f"{int(n >= 2)}\n", "make.sh": "true\n" if n == 4 else "exit 2\n"}

    shas = histories.write(repo, 3, files_at)
    repo.commit("Fix the build", {"make.sh": "true\n"})
    write_files(repo.root, {"repro/check.sh": CHECK})
    result = api.bisect(
        shas[0],
        repo=repo.root,
        build="sh make.sh",
        test="sh repro/check.sh",
        copies=["repro"],
        patches=["HEAD"],
        in_place=in_place,
        skip_checks=histories.NO_PROOF,
    )
    assert (result.culprit.sha, result.steps_skipped) == (shas[2], 0)
    assert repo.git("status", "--porcelain") == "?? repro/"
    assert (repo.root / "repro/check.sh").read_text() == CHECK


def test_a_checkout_has_the_pins_and_copies_and_the_next_one_does_not(repo, private_home):
    first = repo.commit("One", {"tests/old": "1", "data": "1", ".gitignore": "*.o\n"})
    repo.commit("Two", {"tests/old": None, "tests/new": "2", "data": "2"})
    repo.commit("Three", {"data": "3"})
    write_files(repo.root, {"my dir/run": "#!/bin/sh\n", "my dir/run.o": "", "a.o": "mine"})
    overlay = overlay_of(repo, first, pins=["tests", "HEAD~:data"], copies=["my dir", "a.o"])
    worktree = Worktree(private_home / "src", Repository(repo.root))

    def files():
        paths = Repository(worktree.root).paths("ls-files", "-z", "--cached", "--others")
        return {p: (worktree.root / p).read_text() for p in paths if p != ".gitignore"}

    worktree.check_out(Revision(first), overlay)
    assert files() == {"tests/new": "2", "data": "2", "my dir/run": "#!/bin/sh\n", "a.o": "mine"}
    assert (worktree.root / "my dir/run").stat().st_mode & 0o100
    worktree.check_out(Revision(first))
    assert files() == {"tests/old": "1", "data": "1"}


def test_when_a_fix_is_sought_a_pin_comes_from_the_end_that_has_it(repo):
    old = repo.commit("Fails", {"state": "1"})
    new = repo.commit("Passes", {"state": "0", "check.sh": CHECK})
    (pin,) = overlay_of(repo, new, old, find_fix=True, pins=["check.sh"]).pins
    assert pin.commit == new


def test_a_patch_saved_by_an_editor_applies_where_the_change_log_differs(repo, tmp_path):
    other = repo.commit("Other", {"main.c": "something else\n", "CHANGELOG.md": "a\n"})
    lacking = repo.commit("Broken", {"main.c": "broken\n"})
    repo.commit("Log", {"CHANGELOG.md": "b\n"})
    fix = repo.commit("Fix", {"main.c": "fixed\n", "CHANGELOG.md": "c\n"})
    file = tmp_path / "fix.patch"
    file.write_bytes(b"\xef\xbb\xbf" + repo.git("diff", "HEAD~").replace("\n", "\r\n").encode())
    overlay = overlay_of(repo, other, patches=[str(file)])
    fits = [fit_of_patches(Repository(repo.root), sha, overlay) for sha in (other, lacking, fix)]
    assert fits == [["does not apply"], ["applied"], ["already there"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"copies": ["absent"]}, "no file there"),
        ({"copies": ["../outside"]}, "not a path inside"),
        ({"pins": ["HEAD~:new"]}, "HEAD~ has no such file"),
        ({"pins": ["mistyped:new"]}, "Unknown revision"),
        ({"patches": ["absent"]}, "no such file or commit"),
        ({"patches": ["new"]}, "holds no patch"),
    ],
)
def test_what_cannot_be_read_is_refused(repo, options, message):
    first = repo.commit("One")
    repo.commit("Two", {"new": "text\n"})
    with pytest.raises(api.InputError, match=message):
        overlay_of(repo, first, **options)
