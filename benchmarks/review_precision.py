"""How many of `review`'s C++ findings on LLVM's own headers are right.

A finding of the sample that review_labels.tsv lacks is printed, and counts as wrong until labelled.
"""

import hashlib
import os
import shutil
import sys
from collections import Counter, defaultdict
from pathlib import Path

import harness

from gpusleuth.review.entry import review

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import GitRepo

HEADERS = Path("/usr/include/llvm-19/llvm")
LABELS = Path(__file__).with_name("review_labels.tsv")
SAMPLE_PER_RULE = 20
NOT_ABOUT_CPP = ("license-header", "trailing-whitespace", "final-newline")


def findings_on_headers(folder):
    for role in ("AUTHOR", "COMMITTER"):
        os.environ |= {f"GIT_{role}_NAME": "benchmark", f"GIT_{role}_EMAIL": "b@example.invalid"}
    repo = GitRepo(folder)
    base = repo.commit("Start")
    shutil.copytree(
        HEADERS, folder / "llvm", ignore=shutil.ignore_patterns("*.td", "*.inc", "*.def")
    )
    repo.commit("Add the headers")
    return [f for f in review(repo=folder, base=base).findings if f.rule not in NOT_ABOUT_CPP]


def sample(findings):
    """Chosen by a hash of the place, so that a change to a rule leaves most of it as it was."""
    by_rule = defaultdict(list)
    for finding in findings:
        by_rule[finding.rule].append(f"{finding.rule}\t{finding.path}:{finding.line}")
    return {
        rule: sorted(keys, key=lambda key: hashlib.sha256(key.encode()).digest())[:SAMPLE_PER_RULE]
        for rule, keys in sorted(by_rule.items())
    }


def read_labels():
    rows = [row.split("\t") for row in LABELS.read_text().splitlines() if not row.startswith("#")]
    return {f"{rule}\t{place}": label for rule, place, label, *_ in rows}


def section(scratch: Path) -> str:
    if not HEADERS.is_dir():
        return "## review: precision\n\nNot measured: it needs Debian's llvm-19-dev."
    findings = findings_on_headers(scratch / "headers")
    sampled, labels, totals = sample(findings), read_labels(), Counter(f.rule for f in findings)
    for key in (key for keys in sampled.values() for key in keys if key not in labels):
        print(key, file=sys.stderr)
    right = {
        rule: sum(labels.get(key) == "right" for key in keys) for rule, keys in sampled.items()
    }
    size = sum(map(len, sampled.values()))
    headers = list(HEADERS.rglob("*.h"))
    rows = [
        harness.Figure(
            "Sampled findings that are right",
            f"{sum(right.values())} of {size}",
            target="9 in 10",
            met=sum(right.values()) >= 0.9 * size,
        ),
    ]
    per_rule = [[f"`{r}`", totals[r], f"{right[r]} of {len(keys)}"] for r, keys in sampled.items()]
    method = (
        f"The {len(headers):,} headers of Debian's llvm-19-dev are reviewed as one pull request "
        f"with the `llvm` profile. Up to {SAMPLE_PER_RULE} inline findings of each C++ rule are "
        "model-labelled in `benchmarks/review_labels.tsv`: right if the line breaks the rule "
        "and the advice applies. The rules were tuned on these headers. Notes are not counted."
    )
    tables = harness.figures(rows), harness.table(["Rule", "Findings", "Right"], per_rule)
    return "\n\n".join(["## review: precision", method, *tables])


if __name__ == "__main__":
    harness.main(section)
