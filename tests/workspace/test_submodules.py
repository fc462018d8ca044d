"""Where a submodule's commits come from. No address but a local folder is ever fetched."""

import pytest
from support import GitRepo

from gpusleuth.errors import CommandFailed
from gpusleuth.git import Repository
from gpusleuth.workspace import submodules


def link(repo, commit, urls):
    sections = (f'[submodule "{n}"]\npath = {n}\nurl = {url}\n' for n, url in urls.items())
    (repo.root / ".gitmodules").write_text("".join(sections))
    repo.git("add", ".gitmodules")
    for name in urls:
        repo.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{name}")
    repo.git("commit", "-qm", "Link")
    return repo.git("rev-parse", "HEAD")


@pytest.mark.parametrize(
    "remote", ["https://example.invalid/org/top.git/", "me@example.invalid:org/top.git"]
)
def test_a_relative_address_means_what_it_means_to_git(repo, remote):
    urls = {"a": "../a.git", "b": "../../other/b.git", "c": "./c", "d": "../", "e": "/srv/e"}
    link(repo, "1" * 40, urls)
    repo.git("config", "remote.origin.url", remote)
    repo.git("submodule", "init")  # It only writes the addresses into the configuration.
    for name, url in urls.items():
        expected = repo.git("config", f"submodule.{name}.url").rstrip("/")
        assert submodules._absolute_url(Repository(repo.root), url).rstrip("/") == expected


def test_a_submodule_is_fetched_left_out_or_reported_missing(repo, tmp_path):
    commit = GitRepo(tmp_path / "lib").commit("Start", {"a": ""})
    head = link(repo, commit, {"lib": "../lib", "gone": "../gone"})

    def modules(**options):
        found = submodules.modules_of(Repository(repo.root), head, **options)
        return [(module.path, module.commit) for module in found]

    assert modules() == [("", head), ("lib", commit)]
    assert modules(sparse=["docs"]) == [("", head)]
    GitRepo(repo.root / "gone")
    with pytest.raises(CommandFailed, match=f"gone lacks commit {commit[:12]}"):
        modules()
