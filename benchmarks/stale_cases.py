"""`gpusleuth stale` beside Ninja's own check, on the projects with known answers."""

import json
import subprocess
from pathlib import Path

import harness
from harness import Figure

CASES = Path(__file__).parent.parent / "tests" / "stale" / "cases"


def check(build: Path, *options: str) -> dict:
    return json.loads(
        harness.measure([*harness.GPUSLEUTH, "stale", build, "--json", *options]).stdout
    )


def is_right(case: dict, result: dict) -> bool:
    named = {(Path(f["output"]).name, Path(f["input"]).name) for f in result["findings"]}
    return (case["output"], case["input"]) in named if case["expect"] == "fault" else not named


def googletest_findings(build: Path) -> int:
    for argv in (["-S", "/usr/src/googletest", "-B", build, "-G", "Ninja"], ["--build", build]):
        subprocess.run(["cmake", *argv], check=True, capture_output=True)
    return len(check(build)["findings"] + check(build, "--audit")["findings"])


def section(scratch: Path) -> str:
    cases = json.loads((CASES / "cases.json").read_text())
    plain = audited = by_ninja = 0
    for case in cases:
        root = scratch / case["name"]
        subprocess.run(
            ["bash", CASES / case["name"] / "setup.sh", root], check=True, capture_output=True
        )
        plain += is_right(case, check(root / "build"))
        audited += is_right(case, check(root / "build", "--audit"))
        missingdeps = harness.measure(["ninja", "-t", "missingdeps"], cwd=root / "build")
        has_alarm = case["generator"] == "ninja" and missingdeps.status != 0
        by_ninja += has_alarm == (case["expect"] == "fault")
    total, alarms = len(cases), googletest_findings(scratch / "googletest")
    baseline = f"`ninja -t missingdeps` {by_ninja} of {total}"
    rows = [
        Figure("Cases right, with no command rerun", f"{plain} of {total}", baseline),
        Figure(
            "Cases right, with `--audit`",
            f"{audited} of {total}",
            baseline,
            "all",
            audited == total,
        ),
        Figure("Findings on GoogleTest's build", str(alarms), "", "none", alarms == 0),
    ]
    return (
        "## stale: answers\n\n"
        "The projects in `tests/stale/cases` are seven with a fault and four that only look faulty;"
        " they were at hand while the checks were written. A case is right when its output and"
        " input are named, or when a correct project raises no alarm.\n\n" + harness.figures(rows)
    )


if __name__ == "__main__":
    harness.main(section)
