"""A run on disk: its settings, the entries of its record, and its logs."""

import contextlib
import itertools
import os
import re
import signal
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from gpusleuth import storage
from gpusleuth.bisect.result import BisectResult
from gpusleuth.errors import GpusleuthError, InputError
from gpusleuth.git import Repository
from gpusleuth.search.entries import Entry
from gpusleuth.spaces.settings import Settings

FORMAT = 1
#: By format: what turns a record into the next format.
_MIGRATIONS: dict[int, Callable[[sqlite3.Connection], None]] = {}

_FURTHER = "further"
_FILE_NAME = "record.sqlite"
_SCHEMA = f"""
    CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
    CREATE TABLE entries (number INTEGER PRIMARY KEY, json TEXT NOT NULL);
    PRAGMA user_version = {FORMAT};
"""
_VALID_NAME = re.compile(r"\w[\w.-]{0,63}", re.ASCII)
#: `status` holds the lock for a moment to see whether anyone else does.
_LOCK_WAIT_SECONDS = 2.0
_STOP_WAIT_SECONDS = 30.0
_ENTRY = msgspec.json.Decoder(Entry)


def owner_of(folder: str | Path | None) -> Path:
    """The folder that runs started in `folder` belong to: the checkout around it, or itself."""
    try:
        return Repository.around(folder).root
    except GpusleuthError:
        if not Path(folder or ".").is_dir():
            raise
        return Path(folder or ".").resolve()


class Store:
    def __init__(self, folder: Path, run_folder: Path | None = None) -> None:
        """`run_folder` is that of the run's first search, if this is a later one."""
        self.folder = folder
        self._run_folder = run_folder or folder
        self.name = self._run_folder.name
        self._lock = FileLock(folder / "running.lock", thread_local=False)
        with self._database() as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            while version in _MIGRATIONS:
                _MIGRATIONS[version](database)
                version += 1
                database.execute(f"PRAGMA user_version = {version}")
        if version != FORMAT:
            raise InputError(
                f"The run {self.name} has format {version}; this release reads format {FORMAT}.",
                "Upgrade gpusleuth.",
            )
        self.settings = msgspec.json.decode(self._fact("settings") or "", type=Settings)

    @classmethod
    def create(cls, settings: Settings, name: str | None = None) -> "Store":
        if name is not None and not _VALID_NAME.fullmatch(name):
            raise InputError(f"{name!r} cannot name a run.", "Use letters, digits and dashes.")
        runs = _runs_folder(Path(settings.repository))
        folder = runs / (name or f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(2).hex()}")
        if folder.exists():
            raise InputError(f"There is already a run named {name}.", "Resume it, or reset it.")
        return cls(_make_record(folder, settings))

    @classmethod
    def open(cls, owner: Path, name: str | None = None) -> "Store":
        """The run of that name, or the latest, among those that belong to the folder `owner`."""
        folders = _run_folders(owner)
        chosen = [folder for folder in folders if name in (None, folder.name)]
        if chosen:
            return cls(chosen[-1])
        if not folders:
            raise InputError(
                f"No bisect of {owner} is stored.",
                "Runs belong to the checkout or folder that they were started in: go there, or "
                "pass --repo DIR. `gpusleuth bisect --good REV` starts one.",
            )
        known = ", ".join(folder.name for folder in folders[-5:])
        raise InputError(f"There is no run named {name!r}.", f"The latest are: {known}.")

    def append(self, entry: Entry) -> None:
        with self._database() as database:
            database.execute("INSERT INTO entries (json) VALUES (?)", [_encode(entry)])

    def entries(self, skip: int = 0) -> list[Entry]:
        with self._database() as database:
            query = "SELECT json FROM entries WHERE number > ? ORDER BY number"
            return [_ENTRY.decode(json) for (json,) in database.execute(query, [skip])]

    def amend(self, settings: Settings, entries: Sequence[Entry] | None = None) -> None:
        """Replace the settings, and perhaps the entries, all at once. The result is forgotten."""
        with self._database() as database:
            database.execute("REPLACE INTO facts VALUES ('settings', ?)", [_encode(settings)])
            database.execute("DELETE FROM facts WHERE name = 'result'")
            if entries is not None:
                database.execute("DELETE FROM entries")
                rows = enumerate(map(_encode, entries), 1)
                database.executemany("INSERT INTO entries VALUES (?, ?)", rows)
        self.settings = settings

    def save_result(self, result: BisectResult, entry_count: int) -> None:
        self._set_fact("result", (entry_count, result))

    def saved_result(self) -> BisectResult | None:
        """The result that the run ended with, unless the record has grown since."""
        if (saved := self._fact("result")) is None:
            return None
        entry_count, result = msgspec.json.decode(saved, type=tuple[int, BisectResult])
        return None if self.entries(entry_count) else result

    def save_error(self, error: str | None) -> None:
        self._set_fact("error", error)

    def saved_error(self) -> str | None:
        error: str | None = msgspec.json.decode(self._fact("error") or "null")
        return error

    def further_searches(self) -> list["Store"]:
        folders = sorted((self.folder / _FURTHER).glob("[0-9]*"), key=lambda path: int(path.name))
        return [Store(folder, self._run_folder) for folder in folders]

    def with_further_searches(self) -> list["Store"]:
        """This search and all that it led to, in the order in which they run."""
        later = (further.with_further_searches() for further in self.further_searches())
        return [self, *itertools.chain.from_iterable(later)]

    def earlier_searches(self) -> list["Store"]:
        """Those whose answers led to this one."""
        if self.folder == self._run_folder:
            return []
        before = Store(self.folder.parent.parent, self._run_folder)
        return [*before.earlier_searches(), before]

    def set_further_searches(self, wanted: Sequence[Settings]) -> None:
        """Those that were begun for an answer since overruled are deleted."""
        begun = self.further_searches()
        for search, settings in itertools.zip_longest(begun, wanted):
            if search and _encode(search.settings) != _encode(settings):
                storage.remove(search.folder)
        for number, settings in enumerate(wanted, 1):
            if not (folder := self.folder / _FURTHER / str(number)).exists():
                _make_record(folder, settings)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        try:
            held = self._lock.acquire(timeout=_LOCK_WAIT_SECONDS)
        except Timeout:
            raise InputError(
                f"The run {self.name} is going on in process {self._fact('process')}.",
                "Watch it with `gpusleuth bisect status`, or end it with `gpusleuth bisect stop`.",
            ) from None
        with held:
            self._set_fact("process", os.getpid())
            yield

    def is_running(self) -> bool:
        return _is_running(self.folder)

    def stop(self) -> None:
        """Interrupt the process that holds the run, as Ctrl+C would, and wait for it."""
        if self.is_running() and (process_id := self._fact("process")):
            self._set_fact("stopped", int(process_id))
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(process_id), signal.SIGINT)
            with contextlib.suppress(Timeout), self._lock.acquire(timeout=_STOP_WAIT_SECONDS):
                pass

    def was_stopped(self) -> bool:
        """Whether it was `stop` that interrupted this process."""
        return self._fact("stopped") == str(os.getpid())

    def other_live_runs(self) -> tuple[str, ...]:
        others = (
            folder for folder in self._run_folder.parent.glob("[!.]*") if folder.name != self.name
        )
        return tuple(folder.name for folder in others if _is_running(folder))

    def _fact(self, name: str) -> str | None:
        with self._database() as database:
            row = database.execute("SELECT json FROM facts WHERE name = ?", [name]).fetchone()
        return str(row[0]) if row else None

    def _set_fact(self, name: str, value: object) -> None:
        with self._database() as database:
            database.execute("REPLACE INTO facts VALUES (?, ?)", [name, _encode(value)])

    def _database(self) -> contextlib.AbstractContextManager[sqlite3.Connection]:
        return _connect(self.folder)


def _make_record(folder: Path, settings: Settings) -> Path:
    """The folder gets its name once it is complete, so a kill leaves no half-made run."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix=".", dir=folder.parent))
    (draft / "logs").mkdir()
    (draft / "started").write_text(str(time.time_ns()))
    with _connect(draft) as database:
        database.executescript(_SCHEMA)
        database.execute("INSERT INTO facts VALUES ('settings', ?)", [_encode(settings)])
    return draft.rename(folder)


@contextlib.contextmanager
def _connect(folder: Path) -> Iterator[sqlite3.Connection]:
    try:
        with contextlib.closing(sqlite3.connect(folder / _FILE_NAME, timeout=60)) as db, db:
            yield db
    except sqlite3.Error as error:
        raise GpusleuthError(
            f"Cannot use the record in {folder}: {error}.",
            "If the disk is full, free some space and run `gpusleuth bisect resume`.",
        ) from None


def _encode(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _is_running(folder: Path) -> bool:
    lock = folder / "running.lock"
    try:
        with FileLock(lock, blocking=False) if lock.exists() else contextlib.nullcontext():
            return False
    except Timeout:
        return True


def _runs_folder(owner: Path) -> Path:
    return storage.space_for(owner) / "runs"


def _run_folders(owner: Path) -> list[Path]:
    """Oldest first."""
    started = _runs_folder(owner).glob("[!.]*/started")
    return [file.parent for file in sorted(started, key=lambda file: int(file.read_text()))]
