"""Real git histories with a regression in them, whose builds and tests are quick shell scripts."""

import subprocess
import time
from pathlib import Path

from support import GPUSLEUTH, gpusleuth

BUILD = "mkdir -p out && sh src/build.sh && cp src/program.sh out/"
TEST = "sh out/program.sh"

#: Checks to skip where a test is about the search alone, which saves most of its builds.
NO_PROOF = [
    "culprit-fails",
    "parent-passes",
    "culprit-fails-again",
    "revert",
    "separate-builds",
    "shared-files",
]

WORKS = "echo 'sum is 3'"
REGRESSED = "echo 'error: sum is 4, expected 3'; exit 1"
UNRELATED = "echo 'error: the licence server refused the connection'; exit 1"
BROKEN_BUILD = "echo 'program.c:3: error: unknown type name'; exit 2"


def write(repo, commits, files_at):
    """Commits 0 to `commits`. `files_at(n)` gives the files of each, beyond a counter."""
    stream = []
    for n in range(commits + 1):
        files = {"src/build.sh": "", "src/number": f"{n}\n", **files_at(n)}
        stream.append(
            f"commit refs/heads/main\ncommitter gpusleuth tests <tests@example.invalid> "
            f"{1_700_000_000 + n * 86_400} +0000\ndata {len(f'Change {n}')}\nChange "
            f"{n}\ndeleteall\n"
        )
        for path, text in files.items():
            if text is not None:
                mode = "100755" if text.startswith("#!") else "100644"
                stream.append(f"M {mode} inline {path}\ndata {len(text.encode())}\n{text}\n")
    import_command = ["git", "fast-import", "--quiet"]
    subprocess.run(import_command, cwd=repo.root, input="".join(stream).encode(), check=True)
    repo.git("reset", "-q", "--hard")
    return repo.git("rev-list", "--reverse", "HEAD").split()


def regression(repo, commits=16, culprit=11, *, bad=REGRESSED, good=WORKS, other=None):
    """`other` maps a commit's number to files that replace the usual ones there."""

    def files_at(n):
        return {"src/program.sh": bad if n >= culprit else good, **(other or {}).get(n, {})}

    return write(repo, commits, files_at)


def option_default_changes_at(culprit):
    """For `write`: a CMake project whose `build/app` fails once an option defaults to ON."""
    return lambda n: {
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.22)\nproject(p NONE)\n"
        f'option(FAST "" {"ON" if n >= culprit else "OFF"})\n'
        "configure_file(app.in app USE_SOURCE_PERMISSIONS)\n",
        "app.in": "#!/bin/sh\n[ @FAST@ = OFF ]\n",
    }


def during(numbers, files):
    return dict.fromkeys(numbers, files)


def arguments(good, *more, build=BUILD, test=TEST):
    commands = [*(["--build", build] if build else []), *(["--test", test] if test else [])]
    return ["bisect", "--good", good, *commands, "--json", *map(str, more)]


def bisect(repo, good, *more, env=None, **commands):
    return gpusleuth(*arguments(good, *more, **commands), cwd=repo.root, env=env)


def stored(repo, *words):
    return gpusleuth("bisect", *words, "--json", cwd=repo.root)


def start(repo, good, *more, **commands):
    command = [*GPUSLEUTH, *arguments(good, *more, **commands)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    return subprocess.Popen(command, cwd=repo.root, text=True, **pipes)


def culprit_of(ran):
    assert (ran.status, ran.json["status"]) == (0, "found"), ran.stdout + ran.stderr
    return ran.json["culprit"]["sha"]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def is_alive(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def snapshot(root):
    """Every file of a checkout, its git folder included."""
    return {path: path.read_bytes() for path in Path(root).rglob("*") if path.is_file()}
