"""Run commands under strace, and tell from its log which files they read and wrote."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from gpusleuth import process, tools

_OPENS = ("open", "openat", "openat2", "creat")
_FORKS = ("clone", "clone3", "fork", "vfork")
_WRITES_LAST = ("link", "linkat", "symlink", "symlinkat")
_WRITES_ALL = (
    *("rename", "renameat", "renameat2", "unlink", "unlinkat", "mkdir", "mkdirat", "rmdir"),
    *("truncate", "chmod", "fchmodat", "utimensat"),
)
_EXAMINES = ("stat", "lstat", "newfstatat", "statx", "access", "faccessat", "faccessat2")
_CALLS = (*_OPENS, *_FORKS, *_WRITES_LAST, *_WRITES_ALL, "execve", "chdir", "fchdir", "ptrace")

_HEX = r"(?>(?:\\x[0-9a-f]{2})*)"
_LINE = re.compile(r"(\d{1,9}) +(?:<\.\.\. (\w+) resumed>|(\w+)\()(.*)")
_UNFINISHED = " <unfinished ...>"
_PATH = re.compile(rf'(?:<({_HEX})>, )?"({_HEX})"')
_DESCRIPTOR = re.compile(rf"<({_HEX})>")
_RESULT = re.compile(r"\) += (-?\d{1,12})")
_WRITING = re.compile(r"O_(WRONLY|RDWR|CREAT|TRUNC)")


@dataclass
class Trace:
    read: set[str] = field(default_factory=set)
    executed: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    absent: set[str] = field(default_factory=set)
    #: Of the written: those that were appended to, or read or deleted before they were made.
    continued: set[str] = field(default_factory=set)
    #: Of the written: those opened to be read and written both, which may have been only read.
    reopened: set[str] = field(default_factory=set)
    #: Of the written: new folders, and whatever was renamed into place.
    placed: set[str] = field(default_factory=set)
    #: Whether a process traces another, as debuggers and LeakSanitizer do. Under strace that fails.
    traces_itself: bool = field(default=False, kw_only=True)
    #: Asked about, as by `test -f`, whether they are there or not.
    examined: set[str] = field(default_factory=set, kw_only=True)
    #: What was there beforehand and was renamed: its first name, by its last one.
    moved_from: dict[str, str] = field(default_factory=dict, kw_only=True)


def command_prefix(log: Path, more_calls: tuple[str, ...] = ()) -> list[str]:
    calls = ",".join(f"?{name}" for name in (*_CALLS, *more_calls))
    options = ["-f", "--seccomp-bpf", "-qq", "-y", "-xx", "-e", "signal=none"]
    return [str(tools.require("strace")), *options, "-e", f"trace={calls}", "-o", str(log)]


def detached_prefix(log: Path, *, failures: bool, examines: bool = False) -> list[str]:
    """The command stays our own child, so nothing waits for the daemons that it leaves.

    Without `failures` the log is far shorter: compilers try each header in every folder.
    """
    prefix = command_prefix(log, _EXAMINES if examines else ())
    return [*prefix, "-D", *([] if failures else ["--successful-only"])]


def obstacle() -> str | None:
    """Why nothing can be traced here, or None when it can."""
    if not tools.find("strace"):
        return f"strace was not found. {tools.PROGRAMS['strace'].remedy}."
    tried = process.capture([*command_prefix(Path("/dev/stdout")), "true"], check=False)
    if tried.status or "execve" not in tried.text:
        reason = tried.error_text.rpartition("\n")[2] or "it recorded nothing"
        return f"strace may not trace here ({reason}). A container needs CAP_SYS_PTRACE."
    return None


def read(log: Path, cwd: str) -> Trace:
    """For a log of any size. A build opens the same headers over and over; once is enough."""
    opened, lines = set(), []
    with log.open(encoding="ascii", errors="replace") as file:
        for line in file:
            call = line.partition(" ")[2].lstrip().rpartition(") = ")[0]
            if call.startswith("openat(") and "O_RDONLY" in call and "= -1" not in line:
                if call in opened:
                    continue
                opened.add(call)
            lines.append(line)
    return parse("".join(lines), cwd)


def parse(log: str, cwd: str) -> Trace:
    parser = _Parser(cwd)
    begun: dict[str, tuple[str, str]] = {}
    for line in filter(None, map(_LINE.fullmatch, log.split("\n"))):
        pid, name, text = line[1], line[2] or line[3], line[4]
        parser.meet(pid, [other for other, call in begun.items() if call[0] in _FORKS])
        if line[2]:
            text = begun.pop(pid, ("", ""))[1] + text
        if text.endswith(_UNFINISHED):
            begun[pid] = name, text.removesuffix(_UNFINISHED)
        else:
            parser.record(pid, name, text)
    for pid, (name, text) in begun.items():
        parser.record(pid, name, text)
    return parser.trace


class _Parser:
    def __init__(self, cwd: str) -> None:
        self.trace = Trace()
        self._first_cwd = cwd
        self._cwd: dict[str, str] = {}

    def meet(self, pid: str, forking: list[str]) -> None:
        """A child may show up before the call that made it has returned."""
        if pid not in self._cwd:
            self._cwd[pid] = self._cwd[forking[-1]] if forking else self._first_cwd

    def record(self, pid: str, name: str, text: str) -> None:
        result = _RESULT.search(text)
        failed = bool(result and int(result[1]) < 0)
        self.trace.traces_itself |= name == "ptrace" or "CLONE_UNTRACED" in text
        if name in _FORKS and result:
            self._cwd.setdefault(result[1], self._cwd[pid])
        elif name == "fchdir" and not failed and (folder := _DESCRIPTOR.search(text)):
            self._cwd[pid] = _decode(folder[1])
        elif paths := self._paths(pid, text):
            if name in _EXAMINES:
                self.trace.examined.update(() if "AT_EMPTY_PATH" in text else paths[:1])
            elif failed:
                self.trace.absent.add(paths[0])
            else:
                self._record_access(pid, name, text, paths)

    def _paths(self, pid: str, text: str) -> list[str]:
        return [
            _joined(_decode(folder) or self._cwd[pid], _decode(name))
            for folder, name in _PATH.findall(text)
        ]

    def _record_access(self, pid: str, name: str, text: str, paths: list[str]) -> None:
        if name == "chdir":
            self._cwd[pid] = paths[0]
        elif name == "execve":
            self.trace.executed.add(paths[0])
        elif name in _WRITES_LAST:
            self.trace.written.add(paths[-1])
        elif name in _WRITES_ALL or name == "creat" or _WRITING.search(text):
            self._record_change(name, text, paths)
        elif name in _OPENS:
            self.trace.read.add(paths[0])

    def _record_change(self, name: str, text: str, paths: list[str]) -> None:
        trace, target = self.trace, paths[-1]
        was_there = target in trace.read or name.startswith("unlink")
        if "O_APPEND" in text or (was_there and target not in trace.written):
            trace.continued.add(target)
        if "O_RDWR" in text and "O_APPEND" not in text:
            trace.reopened.add(target)
        if name.startswith(("mkdir", "rename")):
            trace.placed.add(target)
        if name.startswith("rename") and (
            paths[0] in trace.moved_from or paths[0] not in trace.written
        ):
            trace.moved_from[target] = trace.moved_from.pop(paths[0], paths[0])
        trace.written.update(paths)


def _decode(escaped: str) -> str:
    return os.fsdecode(bytes.fromhex(escaped.replace("\\x", "")).replace(b"\0", b""))


def _joined(folder: str, name: str) -> str:
    # After a symbolic link, `..` does not lead back to where the path came from.
    if ".." in name:
        return os.path.realpath(os.path.join(folder, name))
    return os.path.normpath(os.path.join(folder, name))
