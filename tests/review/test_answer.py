"""The caps, the quoting of a pull request's text, and the gate."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from review.pulls import BOT, FILE, LICENCE, PROFILE, Pull, posted, reply
from support import GitRepo

from gpusleuth.errors import InputError
from gpusleuth.records import to_json
from gpusleuth.review.answering import sanitiser
from gpusleuth.review.answering.threads import MARKER
from gpusleuth.review.entry import check_review

HOSTS = ("github.com", "*.github.com", "llvm.org", "*.llvm.org")
TOKEN = "ghp_" + "aB3" * 12
HOSTILE = ["`", "```suggestion", MARKER, "\n## x", "[a](//evil.example)", "<img src=x>", TOKEN]


def checked(pull, answer):
    path = pull.root.parent / "answer.json"
    path.write_text(answer if isinstance(answer, str) else json.dumps(answer))
    return check_review(path, repo=pull.root, bundle=pull.folder, profile=PROFILE)


def test_minor_repeats_are_folded_and_stay_folded(repo):
    pull = Pull(repo)
    pull.write_code("".join(f"int v{n}; \n" for n in range(80)) + "int last;")
    result = pull.review()
    assert [comment.line for comment in result.answer.inline_comments] == [3, 4, 5, 6, 7, 83]
    assert "75 of [trailing-whitespace]" in result.answer.summary
    assert not pull.review_bundle(posted(result)).answer.inline_comments


def test_a_flood_stays_within_every_cap_and_says_what_it_left_out(repo):
    pull = Pull(repo)
    casts = "".join(f"int v{n} = (int)x; // {'é' * 3500}\n" for n in range(200))
    pull.commit("Flood", {FILE: LICENCE + casts, "z.cpp": LICENCE + "int z = new Z; throw z;\n"})
    old = {"user": {"login": BOT}, "path": FILE, "body": f"[no-rtti] {MARKER}"}
    checks = [{"name": "ü" * 300 + str(n), "bucket": "fail"} for n in range(300)]
    checks += [{"name": f"{n}" + "漢" * 300, "bucket": "cancel"} for n in range(300)]
    answer = pull.review_bundle([{"id": n, **old} for n in range(150)], checks).answer
    assert checked(pull, to_json(answer)).problems == ()
    assert {"z.cpp"} == {c.path for c in answer.inline_comments if "c-style" not in c.body}
    assert len(answer.thread_updates) == 100
    assert "Left out 50 thread updates" in answer.summary
    assert f"{202 - len(answer.inline_comments)} of [c-style-cast]" in answer.summary


def test_text_from_a_pull_request_stays_text(repo):
    pull = Pull(repo, {"external/triton/a": "a\n"})
    pull.commit(" ".join(HOSTILE).replace("\n", " "), {"external/triton/a": "b\n"})
    files = {f"{text}.cpp".replace("/", "_"): LICENCE + "int a = typeid(b);\n" for text in HOSTILE}
    pull.commit("Add", files | {FILE: LICENCE + f"int a; // {MARKER} \n"})
    answer = pull.review_bundle(
        checks=[{"name": text, "bucket": "fail"} for text in HOSTILE]
    ).answer
    assert answer.verdict == "REQUEST_CHANGES"
    assert checked(pull, to_json(answer)).problems == ()
    assert re.findall("(?m)^#.*", answer.summary) == [
        "## Scope",
        "## Findings",
        "## Notes",
        "## CI status",
    ]
    assert "<" not in answer.summary


@given(
    st.lists(
        st.sampled_from([*HOSTILE, "&lt;!--", "%3C", "www.x.example"])
        | st.sampled_from("a\0\r\u202e\\ ")
    )
)
def test_quoted_text_is_one_clean_code_span(pieces):
    quoted = sanitiser.quote("".join(pieces))
    assert re.fullmatch(r"`[^`\n\r<]+`", quoted)
    assert not sanitiser.breaches(quoted, HOSTS)


def test_a_comparison_with_a_number_is_quoted_as_written():
    assert sanitiser.quote("threadIdx.x<16 && mask<<2") == "`threadIdx.x<16 && mask<<2`"


@pytest.mark.parametrize(
    "text",
    [
        "http://evil.example",
        "https://github.com.evil.example/a",
        "https://evilgithub.com",
        "https://github.com@evil.example",
        "https://github.com:x@evil.example",
        "https://github.com%2eevil.example",
        "https://github.com\\@evil.example",
        "https://gіthub.com",  # noqa: RUF001
        "HTTPS://[::1]/",
        "ftp://github.com",
        "&#104;ttps&#58;//evil.example",
        "https\\://evil.example",
        "www.evil.example",
        "[a](//evil.example)",
        "[a]( <javascript:alert(1)>)",
        "[a](data:text/html,x)",
        "[a]: //evil.example",
        '<a href="https://github.com\n.evil.example">',
        "<img src=//evil.example>",
        "&lt;!-- claude-pr-review-marker",
        "~~~ suggestion",
        "Bearer " + "a" * 24,
        "LLM_GATEWAY_KEY",
        "the gateway-secret-value",
        "é" * 4097,
    ],
    ids=range(25),
)
def test_refused_text(text, monkeypatch):
    monkeypatch.setenv("LLM_GATEWAY_KEY", "gateway-secret-value")
    assert sanitiser.breaches(text, HOSTS)


def test_ordinary_prose_and_code_pass():
    text = (
        "See https://llvm.org/docs/CodingStandards.html#a, [this](https://mlir.llvm.org) and "
        "(https://github.com). `table[i](std::move(x))`, `src = rock::get()`, [up](../a.md), // b."
    )
    assert sanitiser.breaches(text, HOSTS) == []


@pytest.fixture(scope="module")
def pull(tmp_path_factory):
    lines = [f"int v{n};\n" for n in range(1, 21)]
    pull = Pull(
        GitRepo(tmp_path_factory.mktemp("gate") / "repo"), {"a.cpp": "".join(lines), "b": "b\n"}
    )
    pull.commit("Change", {"a.cpp": "".join(["int first;\n", *lines[:9], *lines[10:]]), "b": None})
    root = {"id": 1, "user": {"login": BOT}, "path": "a.cpp", "body": MARKER}
    other = {"id": 4, "user": {"login": "someone"}, "path": "a.cpp", "body": MARKER}
    pull.bundle([root, reply(2, "human"), reply(3, "clarify"), other, reply(5, "human", root=4)])
    return pull


COMMENT = {"path": "a.cpp", "line": 1, "side": "RIGHT", "severity": "Major", "body": "Rename it."}
UPDATE = {"type": "resolve_with_reaction", "claude_comment_id": 1, "human_reply_id": 2}


def answer(comment=None, update=None, **top):
    return {
        "verdict": "COMMENT",
        "summary": "## Scope\nOne file.",
        "inline_comments": [COMMENT | (comment or {})],
        "thread_updates": [UPDATE | (update or {})],
    } | top


def test_a_sound_answer_passes(pull):
    beside_deletion = answer({"line": 11, "suggestion": "int eleven;"})
    assert checked(pull, "\ufeff" + json.dumps(beside_deletion)).status == "valid"


@pytest.mark.parametrize(
    ("given_answer", "where"),
    [
        (answer(extra=1), "answer"),
        (answer(verdict=TOKEN), "verdict"),
        (answer(verdict="APPROVE"), "verdict"),
        (answer({"severity": "Critical"}), "verdict"),
        (answer(summary=" "), "summary"),
        (answer(summary="x" * 300_000), "answer"),
        (answer(inline_comments=[COMMENT] * 51), "inline_comments"),
        (answer(thread_updates=[UPDATE] * 101), "thread_updates"),
        (answer({"line": 2}), "inline_comments[0].line"),
        (answer({"line": True}), "inline_comments[0].line"),
        (answer({"side": "LEFT"}), "inline_comments[0].side"),
        (answer({"path": "../a.cpp"}), "inline_comments[0].path"),
        (answer({"path": "b"}), "inline_comments[0].path"),
        (answer({"body": TOKEN}), "inline_comments[0].body"),
        (answer({"suggestion": "a\nb"}), "inline_comments[0].suggestion"),
        (answer({"suggestion": ""}), "inline_comments[0].suggestion"),
        (answer(update={"claude_comment_id": 4}), "thread_updates[0].claude_comment_id"),
        (answer(update={"human_reply_id": 3}), "thread_updates[0].human_reply_id"),
        (answer(update={"human_reply_id": 5}), "thread_updates[0].human_reply_id"),
        (answer(update={"human_reply_id": None}), "thread_updates[0].human_reply_id"),
        (answer(update={"type": "clarify"}), "thread_updates[0].body"),
    ],
)
def test_each_fault_is_found_and_no_secret_is_repeated(pull, given_answer, where):
    check = checked(pull, given_answer)
    assert (check.status, [problem.where for problem in check.problems]) == ("invalid", [where])
    assert TOKEN not in to_json(check)


def test_what_is_not_json_is_bad_input(pull):
    with pytest.raises(InputError, match="cannot be read"):
        checked(pull, "Looks good to me")
