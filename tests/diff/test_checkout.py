"""The private copy of the working copy has the user's files, and never writes to theirs."""

import os
import shutil

import pytest
from support import write_files

from gpusleuth.diff.building.checkout import Side, SideCheckout
from gpusleuth.git import Repository
from gpusleuth.workspace.worktree import Revision


def contents(root):
    found = {}
    for path in root.rglob("*"):
        name = str(path.relative_to(root))
        if ".git" not in name.split("/") and (path.is_symlink() or path.is_file()):
            found[name] = f"-> {os.readlink(path)}" if path.is_symlink() else path.read_text()
    return found


@pytest.fixture
def check_out(repo, private_home):
    checkout = SideCheckout(private_home / "src", Repository(repo.root))

    def check_out(commit, *, is_working_copy):
        checkout.side = Side("side", "side", commit, is_working_copy)
        checkout.check_out(Revision(commit))
        return contents(checkout.root)

    return check_out


@pytest.mark.parametrize("is_staged", [False, True])
def test_files_folders_and_links_may_have_taken_each_others_places(
    repo, tmp_path, check_out, is_staged
):
    names = ["deleted.h", "now_folder", "now_file/a.h", "now_link/a.h"]
    head = repo.commit("Start", dict.fromkeys(names, "old"))
    committed = contents(repo.root)
    for name in ("now_file", "now_link"):
        shutil.rmtree(repo.root / name)
    write_files(repo.root, {"deleted.h": None, "now_folder": None})
    write_files(repo.root, {"now_folder/a.h": "new", "now_file": "new"})
    write_files(tmp_path, {"shared/a.h": "the user's"})
    (repo.root / "now_link").symlink_to(tmp_path / "shared")
    if is_staged:
        repo.git("add", "-A")
    assert check_out(head, is_working_copy=True) == contents(repo.root)
    assert check_out(head, is_working_copy=False) == committed
    assert contents(tmp_path / "shared") == {"a.h": "the user's"}


def test_an_ignored_header_is_given_to_a_commit_that_has_room_for_it(repo, tmp_path, check_out):
    write_files(tmp_path, {"shared/config.h": "the user's"})
    (repo.root / "inc").symlink_to(tmp_path / "shared")
    old = repo.commit("Link", {"version.h": "committed"})
    write_files(repo.root, {"inc": None, "version.h": None})
    new = repo.commit("Generate", {"inc/a.h": "", ".gitignore": "config.h\nversion.h\n"})
    write_files(repo.root, {"inc/config.h": "generated", "version.h": "generated"})
    assert check_out(new, is_working_copy=False) == contents(repo.root)
    at_old = check_out(old, is_working_copy=False)
    assert at_old == {"inc": f"-> {tmp_path}/shared", "version.h": "committed"}
    assert contents(tmp_path / "shared") == {"config.h": "the user's"}
