import pytest
from review.pulls import BOT, FILE, LICENCE, Pull, posted, reply
from support import GitRepo

from gpusleuth.review.answering.threads import MARKER

BAD = "void f() {\n  std::sort(a, b);\n}\n"


def updates(result):
    return [(u.type, u.claude_comment_id, u.human_reply_id) for u in result.answer.thread_updates]


@pytest.fixture(scope="module")
def pulls(tmp_path_factory):
    there, gone = (Pull(GitRepo(tmp_path_factory.mktemp("threads") / "repo")) for _ in range(2))
    there.write_code(BAD)
    gone.write_code(BAD.replace("std", "llvm"))
    return {"there": there, "gone": gone, "root": posted(there.review())}


@pytest.mark.parametrize(
    ("state", "replies", "expected"),
    [
        ("gone", [], [("resolve", 1, None)]),
        ("gone", ["human", "clarify", "human"], [("resolve_with_reaction", 1, 4)]),
        ("gone", ["human", "resolve"], []),
        ("gone", ["resolve"], []),
        ("gone", ["resolve", "human"], [("resolve_with_reaction", 1, 3)]),
        ("there", [], []),
        ("there", ["human"], [("clarify", 1, None)]),
        ("there", ["human", "clarify"], []),
        ("there", ["human", "clarify", "human"], [("clarify", 1, None)]),
        ("there", ["resolve"], [("clarify", 1, None)]),
        ("there", ["resolve", "clarify"], []),
    ],
)
def test_the_thread_table(pulls, state, replies, expected):
    later = [reply(number, who) for number, who in enumerate(replies, 2)]
    result = pulls[state].review_bundle([*reversed(later), *pulls["root"]])
    assert updates(result) == expected
    assert not result.answer.inline_comments
    assert result.answer.verdict == ("COMMENT" if state == "there" else "APPROVE")


def test_only_the_bots_login_with_the_marker_makes_a_thread(pulls):
    (root,) = pulls["root"]
    forged = [{**root, "user": {"login": "someone"}}, {**root, "id": 2, "body": "[std-sort]"}]
    result = pulls["there"].review_bundle([*forged, {"id": 3, "user": None}])
    assert (len(result.answer.inline_comments), updates(result)) == (1, [])


def test_a_thread_whose_rule_did_not_run_stays_open_and_counts(pulls):
    def root(number, text):
        return {"id": number, "user": {"login": BOT}, "path": FILE, "body": f"{text} {MARKER}"}

    gone = pulls["gone"]
    result = gone.review_bundle([root(1, "[sentinel-failure] -1."), root(2, "[std-sort] Sort.")])
    assert (result.answer.verdict, updates(result)) == ("REQUEST_CHANGES", [("resolve", 2, None)])
    result = gone.review_bundle([root(1, "Prose."), root(2, "[small-vector]")], rules="mechanical")
    assert (result.answer.verdict, len(result.open_threads), updates(result)) == ("COMMENT", 2, [])
    assert gone.review_bundle([root(1, "Prose."), reply(2, "resolve")]).answer.verdict == "APPROVE"


def test_findings_are_known_again_after_a_rebase_a_rename_and_an_edit(repo):
    kept = "".join(f"int v{n};\n" for n in range(30))
    pull = Pull(repo, {FILE: LICENCE + kept})
    three = [BAD.replace("f()", f"{name}()") for name in "fgh"]
    pull.write_code(kept + "".join(three))
    comments = posted(pull.review())
    pull.git("checkout", "-q", "main")
    pull.write_code("int above;\n" + kept)
    pull.git("checkout", "-q", "pr")
    pull.git("rebase", "-q", "main")
    assert updates(pull.review_bundle(comments)) == []
    now = [three[0].replace("std", "llvm"), three[1], three[2].replace("a, b", "c, d")]
    now.append("int other() {\n  std::sort(x, y);\n  return 1;\n}\n")
    pull.commit("Move", {FILE: None, "Moved.cpp": LICENCE + "int above;\n" + kept + "".join(now)})
    result = pull.review_bundle(comments)
    assert updates(result) == [("resolve", 1, None)]
    assert [comment.line for comment in result.answer.inline_comments] == [44]
