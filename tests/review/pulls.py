"""Pull requests to review: real repositories, and the bundle that CI would make of one."""

import json
import subprocess

from support import write_files

from gpusleuth.review.answering.threads import MARKER
from gpusleuth.review.entry import review

PROFILE = "rocmlir-triton"
BOT = "rocmlir-pr-reviewer[bot]"
LICENCE = (
    "// Part of the MLIR Project, under the Apache License v2.0 with LLVM Exceptions.\n"
    "// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception\n"
)
FILE = "mlir/lib/Target/Sizes.cpp"


class Pull:
    """Branch `pr`, forked from `main`."""

    def __init__(self, repo, base=None):
        self.repo, self.root, self.git, self.commit = repo, repo.root, repo.git, repo.commit
        self.folder = repo.root.parent / "bundle"
        repo.commit("Start", {FILE: LICENCE, **(base or {})})
        repo.git("checkout", "-qb", "pr")

    def write_code(self, code):
        return self.commit("Change the sizes", {FILE: LICENCE + code})

    def review(self, description="A change.", **options):
        body = self.root.parent / "body.md"
        body.write_text(description or "")
        body_file = None if description is None else body
        options = {"profile": PROFILE, "body_file": body_file, **options}
        return review(repo=self.root, base="main", **options)

    def review_bundle(self, comments=(), checks=(), description="A change.", **options):
        self.bundle(comments, checks, description)
        return review(repo=self.root, bundle=self.folder, **{"profile": PROFILE, **options})

    def output(self, *arguments):
        done = subprocess.run(["git", *arguments], cwd=self.root, capture_output=True, check=True)
        return done.stdout

    def bundle(self, comments=(), checks=(), description="A change."):
        def names(*command):
            listed = self.output(*command, "--name-only", "--no-renames", "-z")
            return listed.decode(errors="replace").split("\0")[:-1]

        commits, files = [], {"diff.patch": self.output("diff", "main...pr")}
        for row in self.git("log", "--reverse", "--format=%H %s", "main..pr").splitlines():
            sha, subject = row.split(" ", 1)
            show = ("show", "--format=", "--diff-merges=first-parent", sha)
            files[f"commits/{sha}.diff"] = self.output(*show)
            diff_path = f"commits/{sha}.diff"
            commits.append(
                {"sha": sha, "subject": subject, "paths": names(*show), "diffPath": diff_path}
            )
        meta = {
            "title": "A title",
            "body": description,
            "baseRefName": "main",
            "headRefOid": self.git("rev-parse", "pr"),
            "files": [{"path": path} for path in names("diff", "main...pr")],
        }
        parts = {"meta": meta, "commits": commits, "checks": checks, "prev_comments": comments}
        write_files(self.folder, files | {f"{k}.json": json.dumps(v) for k, v in parts.items()})
        return self.folder


def found(result):
    return sorted((finding.rule, finding.path, finding.line) for finding in result.findings)


def rules(findings):
    return sorted(finding.rule for finding in findings)


def posted(result, first_id=1):
    """The review's comments as GitHub would return them."""
    return [
        {"id": number, "user": {"login": BOT}, "path": c.path, "body": f"{c.body}\n{MARKER}"}
        for number, c in enumerate(result.answer.inline_comments, first_id)
    ]


def reply(number, who, root=1):
    """`who` is `human`, or the action of the bot."""
    body = f"{MARKER}\n<!-- claude-pr-review-action:{who} -->"
    login = "someone" if who == "human" else BOT
    return {"id": number, "user": {"login": login}, "body": body, "in_reply_to_id": root}
