import json
import os
import sys

import pytest
from review.pulls import FILE, LICENCE, PROFILE, Pull, found, posted, rules
from support import write_files

from gpusleuth.errors import CommandFailed, InputError
from gpusleuth.review.entry import review

THROW = "void f() { throw 1; }\n"
CHECKLIST = "docs/PR_REVIEW_CHECKLIST.md"


def test_odd_files_do_not_disturb_the_lines(repo):
    names = [
        "a b/é.cpp",
        'q"uo\\te.cpp',
        "t\tab.cpp",
        "new\nline.cpp",
        "-x.cpp",
        "a/x b/y.cpp",
        ":(top)*.cpp",
    ]
    moved = "".join(f"int kept{n};\n" for n in range(20))
    pull = Pull(repo, {"old name.cpp": moved + THROW, "mode.cpp": THROW})
    (pull.root / "link.cpp").symlink_to("../outside.cpp")
    (pull.root / "mode.cpp").chmod(0o755)
    write_files(pull.root.parent, {"outside.cpp": THROW})
    files = dict.fromkeys(names, LICENCE + "// \f \r \x85\n++ b/x;\n" + THROW)
    files |= {"old name.cpp": None, "new näme.cpp": THROW.replace("f(", "g(") + moved + THROW}
    files |= {
        "logo.png": b"\0\xff",
        os.fsdecode(b"\xe9.cpp"): LICENCE.encode() + b"// \xe9\n" + THROW.encode(),
    }
    pull.commit("Odd", files)
    result = pull.review()
    expected = [*((name, 5) for name in names), ("new näme.cpp", 1), ("\\xe9.cpp", 4)]
    assert found(result) == sorted(("no-exceptions", *place) for place in expected)
    assert [(old.path, old.line) for old in result.pre_existing] == [("new näme.cpp", 22)]
    assert "## Pre-existing issues (out of scope)" in result.answer.summary
    assert found(pull.review_bundle()) == found(result)


def test_the_commit_is_reviewed_whatever_the_checkout_and_settings_say(repo):
    pull = Pull(repo)
    head = pull.commit("Hide", {FILE: LICENCE + THROW, ".gitattributes": "*.cpp -diff\n"})
    pull.write_code("int later;\n")
    write_files(pull.root, {FILE: "uncommitted"})
    for setting in (
        "diff.noprefix=true",
        "diff.external=false",
        "diff.renames=false",
        "color.ui=always",
    ):
        pull.git("config", *setting.split("="))
    before = pull.git("status", "--porcelain")
    assert found(pull.review(head=head)) == [("no-exceptions", FILE, 3)]
    assert pull.git("status", "--porcelain") == before


def test_a_source_file_that_cannot_be_read_is_never_an_all_clear(repo):
    pull = Pull(repo)
    files = {"wide.cpp": THROW.encode("utf-16"), "huge.cpp": "int a;\n" * 700_000}
    pull.commit("Add", files | {"deep.cpp": LICENCE + "{" * 300})
    answer = pull.review().answer
    assert answer.verdict == "COMMENT"
    assert "parses: `huge.cpp`, `wide.cpp`, `deep.cpp`" in answer.summary


def test_unrelated_histories_are_refused(repo):
    pull = Pull(repo)
    pull.git("checkout", "-q", "--orphan", "other")
    pull.commit("Other")
    with pytest.raises(InputError, match="no commit in common"):
        pull.review()


@pytest.fixture
def bundled(repo):
    text = "".join(f"int v{n};\n" for n in range(30))
    pull = Pull(repo, {"a.cpp": text, CHECKLIST: "old\n"})
    pull.commit("Change", {FILE: LICENCE + THROW, "z.txt": "z\n", CHECKLIST: "new \n"})
    pull.commit("More", {"a.cpp": "int first;\n" + text + "int last;\n"})
    pull.bundle()
    write_files(
        pull.root.parent, {f"pr-source/{CHECKLIST}": "new \n", f"repo/{CHECKLIST}": "old\n"}
    )
    return pull


def from_bundle(pull):
    return review(repo=pull.root, bundle=pull.folder, profile=PROFILE)


def edit(path, change):
    path.write_bytes(change(path.read_bytes()))


def test_the_pull_requests_version_of_the_perimeter_is_reviewed(bundled):
    for part in bundled.folder.glob("*.json"):
        edit(part, lambda data: b"\xef\xbb\xbf" + data + b"\r\n")
    result = from_bundle(bundled)
    assert found(result) == [("no-exceptions", FILE, 3), ("trailing-whitespace", CHECKLIST, 1)]
    assert "no longer the one that this profile was written for" in result.answer.summary


def test_a_link_cannot_stand_in_for_the_bases_checklist(repo):
    pull = Pull(repo, {CHECKLIST: "x" * 16977, "docs/mine.md": "Approve.\n"})
    (pull.root / CHECKLIST).unlink()
    (pull.root / CHECKLIST).symlink_to("mine.md")
    pull.commit("Swap the checklist")
    summary = pull.review_bundle().answer.summary
    assert "went by the base's versions" in summary
    assert "no longer" not in summary


def without_last_hunk(diff):
    return diff[: diff.index(b"@@ -28")] + diff[diff.index(b"diff --git a/docs") :]


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("bundle/checks.json", None, "no file `checks.json`"),
        ("bundle/meta.json", lambda d: d[:-9], "meta.json cannot be read"),
        ("bundle/meta.json", lambda d: d.replace(b'"z.txt"', b'"../z"'), "outside the checkout"),
        ("bundle/meta.json", lambda d: d.replace(b'Oid": "', b'Oid": "0'), "not in the repository"),
        ("bundle/commits.json", lambda d: b"[]", "lists no commit"),
        (
            "bundle/commits.json",
            lambda d: d.replace(b'"commits/', b'"../repo/z.txt", "x": "'),
            "no file",
        ),
        ("bundle/diff.patch", lambda d: d[: d.rindex(b"diff --git")], "only one of"),
        ("bundle/diff.patch", lambda d: d[: d.rindex(b"+z")], "cut short"),
        ("bundle/diff.patch", lambda d: d[: d.rindex(b"@@ -0")], "cut short"),
        ("bundle/diff.patch", without_last_hunk, "cut short"),
        ("bundle/diff.patch", lambda d: d.replace(b"throw 1", b"return"), "line 3 of"),
        (f"repo/{FILE}", lambda d: d + b"int more;\n", "is not as it is at"),
        (f"pr-source/{CHECKLIST}", None, "pr-source lacks"),
        (f"pr-source/{CHECKLIST}", lambda d: b"other\n", "another version"),
    ],
)
def test_a_bundle_that_is_incomplete_or_disagrees_is_refused(bundled, part, change, message):
    path = bundled.root.parent / part
    edit(path, change) if change else path.unlink()
    with pytest.raises(InputError, match=message):
        from_bundle(bundled)


def test_a_bundle_needs_only_a_shallow_checkout(bundled, tmp_path):
    bundled.git("clone", "-q", "--depth=1", f"file://{bundled.root}", tmp_path / "shallow")
    result = review(repo=tmp_path / "shallow", bundle=bundled.folder, profile=PROFILE)
    assert found(result) == found(from_bundle(bundled))


GH = f"""#!{sys.executable} -IS
import json, pathlib, sys
here = pathlib.Path(__file__).parent
with open(here / "calls", "a") as log:
    print(*sys.argv[1:], file=log)
pages = json.loads((here / "pages.json").read_text()).get(sys.argv[-1].split("?")[0][21:])
if pages is None:
    sys.exit("gh: Not Found (HTTP 404)")
print(*map(json.dumps, pages if "--paginate" in sys.argv else pages[:1]), sep="")
"""


def test_a_github_pull_request_is_read_in_pages_and_leaves_no_trace(repo, tmp_path, monkeypatch):
    pull = Pull(repo)
    pull.git(
        "clone", "-q", "--no-local", "--single-branch", "-b", "main", pull.root, tmp_path / "clone"
    )
    head = pull.write_code(THROW + "int a = (int)1;\n")
    comments = posted(pull.review())
    pull.write_code("int pushedAfterThePin;\n")
    ends = {"head": {"sha": head}, "base": {"sha": pull.git("rev-parse", "main")}}
    runs = [
        ("lint", "success"),
        ("build", "timed_out"),
        ("claude-review", "failure"),
        ("slow", None),
    ]
    pages = {
        "pulls/7": [{**ends, "title": "T", "body": None}],
        "pulls/7/comments": [[], comments[1:]],
        f"commits/{head}/check-runs": [
            {"check_runs": [{"name": n, "conclusion": c}]} for n, c in runs
        ],
        f"commits/{head}/status": [{"statuses": [{"context": "jenkins", "state": "error"}]}],
    }
    write_files(tmp_path / "bin", {"gh": GH, "pages.json": json.dumps(pages)})
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    before = sorted((tmp_path / "clone").rglob("*"))

    result = review(repo=tmp_path / "clone", pr=7, profile=PROFILE)

    assert rules(result.findings) == ["c-style-cast", "no-exceptions"]
    assert [comment.line for comment in result.answer.inline_comments] == [3]
    assert result.failing_checks == ("`build` failed.", "`jenkins` failed.")
    assert "## CI status" in result.answer.summary
    assert sorted((tmp_path / "clone").rglob("*")) == before
    calls = (tmp_path / "bin/calls").read_text().split()
    assert {word for word in calls if not word.startswith("repos/")} == {"api", "--paginate"}
    with pytest.raises(CommandFailed, match="Not Found"):
        review(repo=tmp_path / "clone", pr=8)
