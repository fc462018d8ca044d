import pytest
from review.pulls import Pull, found, rules
from support import GitRepo

TREE = "external/triton/"
A, B = f"{TREE}lib/a.cpp", f"{TREE}lib/b b.cpp"
INDEX = "triton-patches/triton-patch-content.txt"
DEPS = "mlir/tools/rocmlir-lib/librockcompiler_deps.cmake"


def table(stem, **changed):
    return "".join(f"int {stem}{n} = {changed.get(f'n{n}', n)};\n\n" for n in range(12))


@pytest.fixture
def pull(repo):
    return Pull(repo, {A: table("a"), B: table("b"), INDEX: "Patches\n", DEPS: "set(a)\n"})


def record(pull, name, *diff, change=lambda patch: patch, index=True):
    patch = pull.output("diff", f"--relative={TREE}", *(diff or ("HEAD~", "HEAD")))
    entries = (pull.root / INDEX).read_text() + (f"{name}: why\n" if index else "")
    pull.commit(f"Record {name}", {f"triton-patches/{name}": change(patch), INDEX: entries})


def both_ways(pull, description="A change."):
    """A bundle of the same commits must give the same findings."""
    local = pull.review(description)
    assert found(pull.review_bundle(description=description)) == found(local)
    return rules(local.findings)


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.replace(b"\n", b"\r\n"),
        lambda patch: b"From 1\nSubject: x\n---\n a | 2 +-\n\n" + patch + b"-- \n2.39\n\n",
        lambda patch: patch.replace(b"\n \n", b"\n\n").replace(b"@@ -4,", b"@@ -90,"),
        lambda patch: patch[patch.index(b"--- a/") :],
    ],
    ids=["crlf", "mail", "edited-context-and-offsets", "plain-diff"],
)
def test_a_record_may_differ_in_all_but_its_changes(pull, change):
    pull.commit("[EXTERNAL] Fix", {A: table("a", n3=30), "README": "also\n"})
    record(pull, "fix.patch", change=change)
    assert both_ways(pull) == []


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.replace(b"= 30", b"=  30"),
        lambda patch: patch.replace(b"-int a3 = 3;", b"-int a3 = 4;"),
        lambda patch: patch[: patch.rindex(b"diff --git")],
        lambda patch: patch + b"+int extra;\n",
        lambda patch: patch.replace(b"lib/", b"src/"),
        lambda patch: b"Not a patch at all.\n",
        lambda patch: (
            patch.replace(b"30", b"@")
            .replace(b"+int a4 = 40", b"+int a3 = 30")
            .replace(b"+int a3 = @", b"+int a4 = 40")
        ),
    ],
    ids=["space", "removed-line", "file-missing", "extra-line", "other-paths", "prose", "order"],
)
def test_any_other_difference_is_one_mismatch(pull, change):
    pull.commit("[EXTERNAL] Fix", {A: table("a", n3=30, n4=40), B: table("b", n11=0)})
    record(pull, "fix.patch", change=change)
    assert both_ways(pull) == ["patch-record-mismatch"]


def test_a_missing_record_is_one_finding_on_the_vendored_file(pull):
    pull.commit("[EXTERNAL] Fix", {A: table("a", n3="(int)3.0"), B: table("b", n1=0)})
    assert found(pull.review()) == [("patch-record-missing", A, 7)]


def test_stacked_records_are_each_compared_with_their_commit(pull):
    pull.commit("[EXTERNAL] One", {A: table("a", n3=30)})
    record(pull, "one.patch")
    pull.commit("[EXTERNAL] Two", {A: table("a", n3=300)})
    assert both_ways(pull) == ["patch-record-missing"]
    record(pull, "two.patch")
    assert both_ways(pull) == []


def test_one_record_may_sum_a_commit_and_its_follow_up(pull):
    pull.commit("[EXTERNAL] One", {A: table("a", n3=30)})
    pull.commit("[EXTERNAL] Two", {A: table("a", n3=300)})
    record(pull, "both.patch", "main", "HEAD")
    assert both_ways(pull) == []


def test_a_carried_patch_can_be_extended_or_dropped(pull):
    pull.commit("[EXTERNAL] One", {A: table("a", n3=30), B: table("b", n1=10)})
    record(pull, "one.patch")
    upstream = pull.git("rev-parse", "main")
    pull.git("branch", "-f", "main")
    pull.commit("[EXTERNAL] More", {A: table("a", n3=30, n9=90)})
    record(pull, "one.patch", upstream, "HEAD", index=False)
    assert both_ways(pull) == []
    pull.git("branch", "-f", "main")
    pull.commit("[EXTERNAL] Drop", {A: table("a"), B: table("b"), "triton-patches/one.patch": None})
    assert both_ways(pull) == []


def test_the_index_must_name_the_whole_file_name(pull):
    pull.commit("[EXTERNAL] Fix", {A: table("a", n3=30), INDEX: "hot-fix.patch\nfix.patch.old\n"})
    record(pull, "fix.patch", index=False)
    assert found(pull.review()) == [("patch-index-missing", "triton-patches/fix.patch", 1)]


@pytest.mark.parametrize(
    ("subject", "is_import"),
    [
        ("[TRITON-BUMP] To 1234567", True),
        ("[AIROCMLIR-123] Bump Triton", True),
        ("[AIROCMLIR-123] An important fix", False),
        ("Bump the lane width", False),
        ("Fix it [EXTERNAL]", False),
    ],
)
def test_imports_are_exempt(pull, subject, is_import):
    pull.commit(subject, {A: table("a", n3=30), DEPS: "set(b)\n"})
    expected = [] if is_import else ["external-prefix", "patch-record-missing"]
    assert rules(pull.review().findings) == expected


def test_a_bump_regenerates_its_files_or_says_why_not(pull):
    pull.commit("[TRITON-BUMP] To 1234567", {f"{TREE}third_party/amd/driver.c": "int a;\n"})
    result = pull.review()
    assert found(result) == [("bump-artifacts", f"{TREE}third_party/amd/driver.c", 1)]
    assert "driver.c" in result.candidates[0].problem
    assert both_ways(pull, "librockcompiler_deps.cmake comes out the same.") == []
    assert rules(pull.review("The Fat Library is not affected.").findings) == []


@pytest.mark.parametrize("options", [["--squash"], []], ids=["squashed", "whole"])
def test_a_real_subtree_pull_is_an_import(repo, tmp_path, options):
    upstream = GitRepo(tmp_path / "upstream")
    upstream.commit("First", {"lib/a.cpp": "int a;\n"})
    repo.commit("Start", {DEPS: "set(a)\n"})
    repo.git("subtree", "add", f"--prefix={TREE[:-1]}", upstream.root, "main", *options)
    pull = Pull(repo)
    upstream.commit("Second", {"lib/a.cpp": "int a = (int)1;\n", "cmake/x.cmake": "x()\n"})
    repo.git(
        "subtree",
        "pull",
        f"--prefix={TREE[:-1]}",
        upstream.root,
        "main",
        *options,
        env={"GIT_EDITOR": "true"},
    )
    assert both_ways(pull) == ["bump-artifacts"]
    pull.commit("Regenerate", {DEPS: "set(b)\n"})
    assert both_ways(pull) == []


def test_merging_the_base_brings_no_blame(pull):
    pull.write_code("int mine;\n")
    pull.git("checkout", "-q", "main")
    pull.commit("Fix upstream code", {A: table("a", n3=30)})
    pull.git("checkout", "-q", "pr")
    pull.git("merge", "-q", "-m", "Catch up", "main")
    assert both_ways(pull) == []


def test_a_finding_with_no_line_left_counts_from_the_summary(pull):
    pull.commit("[EXTERNAL] Remove", {A: None})
    answer = pull.review().answer
    assert (answer.verdict, answer.inline_comments) == ("COMMENT", ())
    assert "[patch-record-missing]" in answer.summary
