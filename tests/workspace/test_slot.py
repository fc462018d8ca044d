import pytest

from gpusleuth import storage
from gpusleuth.git import Repository
from gpusleuth.workspace.recipe import Recipe, Stage
from gpusleuth.workspace.setup import Setup
from gpusleuth.workspace.slot import Slot, lease
from gpusleuth.workspace.worktree import Revision

INSTALL = 'install -D -p lib/* -t "$DESTDIR$GPUSLEUTH_PREFIX/lib"'


@pytest.fixture
def build(repo, tmp_path):
    def build(recipe, commit, **options):
        slot = Slot(storage.home() / "slot", Repository(repo.root), recipe)
        built = slot.build(Setup(Revision(commit)), log=tmp_path / "log", **options)
        assert built.failed is None, (tmp_path / "log").read_text()
        return slot

    return build


def test_only_touched_stages_and_those_after_them_are_rebuilt(repo, tmp_path, build):
    stages = [Stage(n, (n,), build=f"echo -n {n} >> {tmp_path}/order") for n in "abc"]
    recipe = Recipe(stages=tuple(stages))
    build(recipe, repo.commit("All", {"a/f": "", "b/f": "", "c/f": ""}))
    build(recipe, repo.commit("Middle", {"b/f": "1"}))
    build(recipe, repo.commit("None", {"d": ""}))
    build(recipe, repo.commit("First, overridden", {"a/f": "1"}), stages=["c"])
    assert (tmp_path / "order").read_text() == "abc" + "bc" + "c"


def test_the_prefix_loses_old_files_and_dates_the_rest_by_content(repo, build):
    recipe = Recipe(stages=(Stage("lib", build="touch -d @1000 lib/*", install=INSTALL),))
    files = {"lib/libx.so.1": "", "lib/same.h": "", "lib/changed.h": "1"}
    prefix = build(recipe, repo.commit("One", files)).prefix / "lib"
    before = {file.name: file.stat().st_mtime_ns for file in prefix.iterdir()}
    build(recipe, repo.commit("Two", {"lib/libx.so.1": None, "lib/changed.h": "2"}))
    after = {file.name: file.stat().st_mtime_ns for file in prefix.iterdir()}
    assert set(after) == {"same.h", "changed.h"}
    assert after["same.h"] == before["same.h"]
    assert after["changed.h"] > before["changed.h"]


def test_an_install_to_a_fixed_place_does_not_leave_the_slot(repo, tmp_path, build):
    rules = f'file(INSTALL lib DESTINATION "{tmp_path}/system")'
    recipe = Recipe(stages=(Stage("lib", install="cmake -P install.cmake"),))
    slot = build(recipe, repo.commit("One", {"lib/f": "", "install.cmake": rules}))
    assert not (tmp_path / "system").exists()
    assert list(slot.folder.glob("outside-prefix/**/system/lib/f"))


def test_a_clean_build_removes_all_output_but_follows_no_link(repo, tmp_path, build):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/file").touch()
    litter = f"mkdir -p ../beside locked/in && chmod 500 locked && ln -s {tmp_path}/theirs ../link"
    commit = repo.commit("One", {"f": ""})
    build(Recipe(stages=(Stage("litter", build=litter),)), commit)
    slot = build(Recipe(), commit, clean=True)
    assert {path.name for path in slot.root.iterdir()} == {".git", "f"}
    assert not (slot.folder / "beside").exists()
    assert (tmp_path / "theirs/file").exists()


def test_a_slot_in_use_is_not_leased_twice(tmp_path):
    with lease(tmp_path) as first, lease(tmp_path) as second:
        assert first != second
    with lease(tmp_path) as again:
        assert again == first
