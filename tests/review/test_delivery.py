"""How a review reaches its reader: before the commit, as annotations, and as posted comments."""

import json
import os
import shlex

import yaml
from agent.workflow_runner import Job, steps_of
from cli.parsing import ROOT, parse
from review.pulls import BOT, FILE, Pull, found
from support import write_files

from gpusleuth.records import to_json
from gpusleuth.report import github, sarif
from gpusleuth.review.entry import review

DIVERGENT = "__global__ void k() {\n  if (threadIdx.x < 4) __syncthreads();\n}\n"
#: It stands in for GitHub, and keeps what is posted.
GH = """#!/bin/sh
if [ "$3" = --input ]; then printf '["%s", %s]\\n' "$2" "$(cat)" >> posted; fi
echo '{"head": {"sha": "reviewed"}}'
"""


def stamps(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_working_copy_is_reviewed_and_left_as_it_is(repo):
    pull = Pull(repo, {"edited.cu": "\n", ".gitignore": "ignored.cu\n"})
    pull.commit("Add", {"committed.cu": DIVERGENT})
    write_files(repo.root, dict.fromkeys(["edited.cu", "new.cu", "ignored.cu"], DIVERGENT))
    before = stamps(repo.root)

    def flagged(**options):
        result = review(repo=repo.root, working_copy=True, profile="cuda-hip", **options)
        return [path for _, path, _ in found(result)]

    assert flagged() == ["edited.cu", "new.cu"]
    assert flagged(base="main", untracked=False) == ["committed.cu", "edited.cu"]
    assert stamps(repo.root) == before


def test_the_hook_reviews_a_first_commit(repo):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    parse([*shlex.split(hook["entry"])[1:], *hook["args"]])
    write_files(repo.root, {"first.cu": DIVERGENT})
    repo.git("add", "first.cu")
    result = review(repo=repo.root, working_copy=True, untracked=False, profile="cuda-hip")
    assert found(result) == [("divergent-barrier", "first.cu", 2)]


def test_annotations_keep_a_path_as_text_and_sarif_tells_equal_lines_apart(repo):
    pull = Pull(repo)
    pull.commit("Add", {"a,b::c\n%.cu": DIVERGENT + DIVERGENT.replace("k(", "other(")})
    result = pull.review(profile="cuda-hip")
    verdict, first, _ = github.render(result).splitlines()
    assert verdict.startswith("::notice title=gpusleuth review%3A REQUEST_CHANGES::")
    assert first.startswith("::error file=a%2Cb%3A%3Ac%0A%25.cu,line=2,title=[divergent-barrier]::")
    results = json.loads(sarif.render(result))["runs"][0]["results"]
    hashes = [each["partialFingerprints"]["primaryLocationLineHash"] for each in results]
    assert hashes == [f"{hashes[0][:8]}:1", f"{hashes[0][:8]}:2"]


def test_what_the_posting_job_posts_is_known_to_the_next_review(repo, tmp_path):
    job = Job.on("pull_request_target", {}, tmp_path, tmp_path / "temp")
    write_files(tmp_path, {"bin/gh": GH})
    job.env["PATH"] = f"{tmp_path / 'bin'}:{os.environ['PATH']}"
    job.context["github.event.number"] = "7"

    def post(result, head="reviewed"):
        job.context["github.event.pull_request.head.sha"] = head
        write_files(tmp_path, {"result.json": to_json(result.answer), "posted": ""})
        assert job.run(steps_of("review-and-post.yml")[-1]), job.log
        return [json.loads(line) for line in (tmp_path / "posted").read_text().splitlines()]

    pull = Pull(repo)
    pull.write_code("int a = (int)1.0;\n")
    first = pull.review()
    assert post(first, head="older") == []
    (_, comment), (_, summary) = post(first)
    assert (comment["path"], comment["line"], summary["event"]) == (FILE, 3, "COMMENT")
    assert "```suggestion\nint a = static_cast<int>(1.0);\n```" in comment["body"]
    thread = [{"id": 1, "user": {"login": BOT}, **comment}]
    assert pull.review_bundle(thread).answer.inline_comments == ()
    pull.write_code("int a = 1;\n")
    (resource, reply), _ = post(pull.review_bundle(thread))
    assert resource.endswith("pulls/7/comments/1/replies")
    thread.append({"id": 2, "user": {"login": BOT}, "in_reply_to_id": 1, **reply})
    assert pull.review_bundle(thread).answer.thread_updates == ()
