"""Files outside the worktree that one commit's command writes and another's reads."""

import os
import stat
import tempfile
import time
from collections.abc import Collection, Iterable
from pathlib import Path

import msgspec

from gpusleuth import process, safekeeping, storage
from gpusleuth.errors import GpusleuthError
from gpusleuth.records import Record
from gpusleuth.trace import Trace
from gpusleuth.workspace import caches

_SYSTEM = ("/proc/", "/sys/", "/run/", "/dev/fd/", "/dev/std")
#: File times come from a coarser clock, which may lag by this much.
_CLOCK_TICK_SECONDS = 0.01
_DOWNLOADS_IN_HOME = (
    *(".ccache", ".cargo", ".rustup", ".m2", ".gradle", ".npm", ".conan", ".conan2", ".conda"),
    *(".hunter", ".keras", ".triton/llvm", ".triton/nvidia", ".local/share/uv", "go/pkg"),
)
_DOWNLOAD_VARIABLES = (
    *("CCACHE_DIR", "SCCACHE_DIR", "BUILDCACHE_DIR", "PIP_CACHE_DIR", "UV_CACHE_DIR", "HF_HOME"),
    *("HF_HUB_CACHE", "HF_DATASETS_CACHE", "TORCH_HOME", "CARGO_HOME", "CPM_SOURCE_CACHE"),
)
#: A larger file is taken for fetched data, which is too dear to fetch and keep for each commit.
_LARGEST_MOVED_BYTES = 256 << 20


class Author(Record, frozen=True):
    """A build, or one of its test runs."""

    revision: str
    build: int
    is_test: bool


class LeftFile(msgspec.Struct):
    last: Author
    modified: int
    #: The builds that wrote it, themselves or in their test runs.
    builds: set[int] = set()
    #: Whether a command appended to it or replaced it, as with a log, a counter or a user's file.
    must_stay: bool = False
    #: Whether a commit that never wrote it has read it. A log or a counter is written by each.
    is_cache: bool = False


class SharedFiles(msgspec.Struct):
    """What a run's traced commands left outside their slots."""

    since: float = msgspec.field(default_factory=lambda: time.time() - _CLOCK_TICK_SECONDS)
    files: dict[str, LeftFile] = {}
    folders: dict[str, Author] = {}

    def needs_watching(self, *, tests: bool) -> bool:
        """Whether a file may yet turn out to be a cache. A test may read what a build left."""
        doubtful = [f for f in self.files.values() if f.is_cache or len(f.builds) == 1]
        return any(tests or not file.last.is_test for file in doubtful)

    def has_test_cache(self) -> bool:
        return any(f.is_cache and f.last.is_test and not f.must_stay for f in self.files.values())

    def record(
        self, seen: Trace, author: Author, started: float, private: Iterable[Path]
    ) -> list[str]:
        """Returns the files that the command read as another commit had left them."""
        ignored = (*_SYSTEM, *(f"{folder}/" for folder in (*private, *_downloads())))

        def outside(paths: Iterable[str]) -> set[str]:
            real = {os.path.realpath(path) for path in paths if not path.startswith(_SYSTEM)}
            return {p for p in real if not p.startswith(ignored) and "/__pycache__" not in p}

        written, continued = outside(seen.written), outside(seen.continued)
        for folder in filter(os.path.isdir, outside(seen.placed)):
            self.folders[folder] = author
            # One that was renamed into place shows only its own name.
            written.update(_files_under(folder))
        for path in written:
            self._note_write(path, author, started, is_continued=path in continued)
        read = outside(seen.read | seen.executed | seen.reopened) if self.files else set()
        return [path for path in sorted(read & self.files.keys()) if self._note_read(path, author)]

    def older_cache(self, seen: Trace, author: Author, private: Path) -> Path | None:
        """A folder from which this test took an entry older than the run, and added none,
        where another commit's test had to make its own."""
        made = [
            Path(path)
            for path, file in self.files.items()
            if file.last.is_test and file.last.revision != author.revision and not file.must_stay
        ]
        for path in map(Path, seen.read | seen.executed) if made else ():
            folders = (_folder_of_both(path, entry) for entry in made)
            folder = next(filter(None, folders), None)
            status = _regular_file(str(path)) if folder else None
            if folder is None or status is None or path.is_relative_to(private):
                continue
            has_added = any(Path(written).is_relative_to(folder) for written in seen.written)
            if status.st_size and status.st_ctime < self.since and not has_added:
                return folder
        return None

    def _note_write(self, path: str, author: Author, started: float, is_continued: bool) -> None:
        status = _regular_file(path)
        if status is None or status.st_ctime < started - _CLOCK_TICK_SECONDS:
            return
        file = self.files.setdefault(path, LeftFile(author, 0))
        file.last, file.modified = author, status.st_ctime_ns
        file.builds.add(author.build)
        file.must_stay |= is_continued

    def _note_read(self, path: str, author: Author) -> bool:
        status, file = _regular_file(path), self.files[path]
        if status is None or not status.st_size or status.st_ctime_ns != file.modified:
            return False
        if file.last.revision == author.revision:
            return False
        file.is_cache |= author.build not in file.builds
        return True

    def move_caches_aside(self, author: Author, *, fresh: bool) -> list[str]:
        """Clear the way for `author`. Returns a sentence on each file or folder that was moved."""
        sentences = []
        for path, file in list(self.files.items()):
            is_own = file.last.build == author.build
            # What a build left comes back only if the next build has everything to do.
            comes_back = file.last.is_test if author.is_test else fresh
            if not file.is_cache or is_own or not comes_back or not self._is_movable(path):
                continue
            for entry in self._entry_around(Path(path)):
                kept = safekeeping.move_aside(entry)
                sentences.append(f"{entry}, which another commit's run made, was moved to {kept}.")
        for path, file in self.files.items() if sentences else ():
            if not os.path.exists(path):
                # Whoever makes it again is its first writer.
                file.builds.clear()
        return sentences

    def _is_movable(self, path: str) -> bool:
        status, file = _regular_file(path), self.files[path]
        if status is None or file.must_stay or status.st_ctime_ns != file.modified:
            return False
        return status.st_size <= _LARGEST_MOVED_BYTES and self._was_born_in_run(Path(path))

    def _entry_around(self, path: Path) -> Collection[Path]:
        """The file with what was made along with it: a stamp left behind would vouch for it."""
        author = self.files[str(path)].last

        def goes_along(other: Path) -> bool:
            file = self.files.get(str(other))
            if file is None or file.last != author or not (file.is_cache or len(file.builds) == 1):
                return False
            return self._is_movable(str(other))

        for folder in reversed(path.parents):
            if self.folders.get(str(folder)) == author and self._was_born_in_run(folder):
                contents = (entry for entry in folder.rglob("*") if not entry.is_dir())
                if all(goes_along(entry) or "__pycache__" in entry.parts for entry in contents):
                    return [folder]
        folder = path.parent
        stem = path.name.lstrip(".").partition(".")[0]
        named_alike = [
            other for other in folder.iterdir() if other.name.lstrip(".").startswith(stem)
        ]
        return list(filter(goes_along, named_alike))

    def _was_born_in_run(self, path: Path) -> bool:
        """False where the file system keeps no time of birth."""
        try:
            born = process.capture(["stat", "--format=%.9W", path], env={"LC_ALL": "C"}).text
            return float(born) >= self.since
        except (GpusleuthError, ValueError):
            return False


def _folder_of_both(one: Path, other: Path) -> Path | None:
    """Where two files look like entries of one cache: `KEY.so`, or `KEY/kernel.so`."""
    if one.parent.parent == other.parent.parent and one.parent != other.parent:
        folder = one.parent.parent if one.name == other.name else None
    else:
        is_alike = one.suffix == other.suffix or one.suffix[1:].isdigit()
        folder = one.parent if one.parent == other.parent and is_alike else None
    common_places = (Path.home(), Path(tempfile.gettempdir()))
    if folder is None or any(place.is_relative_to(folder) for place in common_places):
        return None
    return folder


def _files_under(folder: str) -> list[str]:
    found = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return [path for path in found if "/__pycache__" not in path]


def _regular_file(path: str) -> os.stat_result | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def _downloads() -> list[Path]:
    folders = [
        caches.users_folder() / name for name in (*caches.DOWNLOADS, *caches.COMPILER_CACHES)
    ]
    folders += [Path.home() / name for name in _DOWNLOADS_IN_HOME]
    folders += [Path(os.environ[name]) for name in _DOWNLOAD_VARIABLES if os.environ.get(name)]
    return [folder.resolve() for folder in (*folders, storage.home())]
