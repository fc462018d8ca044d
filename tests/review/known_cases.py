"""Build the pull requests in cases/, and mark an answer to one."""

import json
import re
import subprocess
import sys
from pathlib import Path


def build(folder):
    subprocess.run(
        [sys.executable, Path(__file__).parent / "cases/make.py", folder],
        check=True,
        capture_output=True,
    )
    return json.loads((folder / "cases.json").read_text())


def is_exact(case, answer):
    def key(rule, entry, line):
        return rule, entry["path"], entry["severity"], line or 0

    any_line = {must["rule"] for must in case["must"] if must["line"] is None}
    given = []
    for comment in answer["inline_comments"]:
        rule = re.match(r"\[(.*?)\]", comment["body"])[1]
        given.append(key(rule, comment, None if rule in any_line else comment["line"]))
    wanted = [key(must["rule"], must, must["line"]) for must in case["must"]]
    return answer["verdict"] in case["verdict"] and sorted(given) == sorted(wanted)
