"""The known pairs of logs, and a way to read text as a log."""

import gzip
import json
from pathlib import Path

from gpusleuth.testlog.reader import read_log

FOLDER = Path(__file__).parent / "cases"
CASES = json.loads((FOLDER / "cases.json").read_text())


def content(name):
    data = (FOLDER / name).read_bytes()
    return gzip.decompress(data) if name.endswith(".gz") else data


def case(number):
    return next(case for case in CASES if case["name"].startswith(f"{number:02}"))


def paths(number):
    return FOLDER / case(number)["before"], FOLDER / case(number)["after"]


def saved(folder, text, name="log"):
    path = folder / name
    path.unlink(missing_ok=True)  # Some file systems flush a file that is overwritten.
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def read(folder, text, **options):
    return read_log(saved(folder, text), **options)


def outcomes(log):
    return {test.name: test.outcome for test in log.tests}
