"""What tests in every folder share: the real command line, and real git histories."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import fork_server

GPUSLEUTH = [sys.executable, "-m", "gpusleuth"]


def _read_at_start_up(env):
    """A fork cannot take these in. The one about bytecode changes nothing that a test sees."""
    names = ("PYTHON", "LANG", "LC_", "LD_", "TZ")
    return {k: v for k, v in env.items() if k.startswith(names) and k != "PYTHONDONTWRITEBYTECODE"}


_AT_START_UP = _read_at_start_up(os.environ)


@dataclass
class Ran:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)


def gpusleuth(*arguments, cwd=None, env=None, stdin=b"", timeout=600):
    """Run the command as a user would. A traceback fails the test."""
    words, env = list(map(str, arguments)), {**os.environ, **(env or {})}
    if _read_at_start_up(env) == _AT_START_UP:
        done = fork_server.run(words, cwd=cwd, env=env, stdin=stdin, timeout=timeout)
    else:
        command = [*GPUSLEUTH, *words]
        done = subprocess.run(
            command, cwd=cwd, env=env, input=stdin, capture_output=True, timeout=timeout
        )
    ran = Ran(done.returncode, done.stdout.decode(), done.stderr.decode())
    assert ran.status != 4, ran.stderr
    return ran


def write_files(root, files):
    """A value of None deletes the file; one that starts with `#!` is made executable."""
    for name, content in files.items():
        path = Path(root, name)
        if content is None:
            path.unlink()
            continue
        data = content.encode() if isinstance(content, str) else content
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        if data.startswith(b"#!"):
            path.chmod(0o755)


class GitRepo:
    def __init__(self, root):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")

    def git(self, *arguments, env=None):
        done = subprocess.run(
            ["git", *map(str, arguments)],
            cwd=self.root,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, message, files=None, env=None):
        write_files(self.root, files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message, env=env)
        return self.git("rev-parse", "HEAD")
