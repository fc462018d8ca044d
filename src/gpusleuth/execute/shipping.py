"""Send commits to workers that lack them. A worker keeps them in a bare mirror."""

import hashlib
import os
import socket
import tempfile
import threading
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

from filelock import FileLock

from gpusleuth import storage
from gpusleuth.execute.scheduling import Steps
from gpusleuth.git import Repository
from gpusleuth.records import Record
from gpusleuth.workspace.drafts import borrow_objects
from gpusleuth.workspace.submodules import Module

#: On a worker: clones, separated by colons, whose objects need not be sent.
CLONES_VARIABLE = "GPUSLEUTH_CLONES"

_CHUNK_BYTES = 32 << 20


class Inquiry(Record, frozen=True):
    mirror: str
    object_format: str
    commits: tuple[str, ...]


class Inventory(Record, frozen=True):
    lacking: tuple[str, ...]
    #: Commits whose whole history the mirror has.
    tips: tuple[str, ...]


class Chunk(Record, frozen=True):
    """Part of a pack. The last has no `content`, and says what the pack is for."""

    mirror: str
    pack: str
    content: bytes
    refs: bytes = b""
    shallow: bytes = b""


def mirror_name(origin: Repository) -> str:
    identity = socket.gethostname().encode() + os.fsencode(origin.root)
    return hashlib.sha256(identity).hexdigest()[:16]


def mirror(name: str) -> Repository:
    return Repository(storage.home() / "mirrors" / f"{name}.git")


def send(origin: Repository, modules: Sequence[Module]) -> Steps:
    """Have the worker's mirror of `origin` hold each module's commit."""
    name, object_format = mirror_name(origin), origin.text("rev-parse", "--show-object-format")
    by_commit = {module.commit: module for module in modules}
    inventory: Inventory = yield take_inventory, Inquiry(name, object_format, tuple(by_commit))
    sent: list[str] = []
    for commit in inventory.lacking:
        for chunk in chunks_of(by_commit[commit], name, (*inventory.tips, *sent)):
            yield receive, chunk
        sent.append(commit)


def take_inventory(inquiry: Inquiry, stop: threading.Event) -> Inventory:
    repository = mirror(inquiry.mirror)
    repository.root.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{repository.root}.lock"):
        repository.run("init", "-q", "--bare", f"--object-format={inquiry.object_format}")
        tips = repository.text("for-each-ref", "--format=%(objectname)", "refs/shipped").split()
        for clone in filter(None, os.environ.get(CLONES_VARIABLE, "").split(os.pathsep)):
            borrow_objects(repository.root, Repository(Path(clone)))
            tips += Repository(Path(clone)).text("rev-parse", "--branches", "--remotes").split()
        lacking = [commit for commit in inquiry.commits if not repository.has_commit(commit)]
    return Inventory(tuple(lacking), tuple(tips))


def chunks_of(module: Module, name: str, tips: Sequence[str]) -> Iterator[Chunk]:
    """A pack of the module's commit and its history, less what the worker has."""
    source, pack = module.source, uuid.uuid4().hex
    known = source.run("cat-file", "--batch-check", stdin="\n".join(tips).encode()).text
    shared = [line.split()[0] for line in known.splitlines() if " commit " in line]
    wanted = "".join(f"{line}\n" for line in [module.commit, *(f"^{tip}" for tip in shared)])
    # Inside the object folder's own filesystem git would be quicker, but that is the user's.
    with tempfile.TemporaryDirectory(dir=storage.home()) as scratch:
        packer = Repository(Path(scratch))
        object_format = source.text("rev-parse", "--show-object-format")
        packer.run("init", "-q", "--bare", f"--object-format={object_format}")
        borrow_objects(packer.root, source)
        shallow = source.git_path("shallow")
        boundary = shallow.read_bytes() if shallow.exists() else b""
        cut = "".join(f"--shallow {sha}\n" for sha in boundary.decode().split())
        packer.run("pack-objects", "-q", "--revs", "sent", stdin=(cut + wanted).encode())
        with next(packer.root.glob("sent-*.pack")).open("rb") as file:
            while content := file.read(_CHUNK_BYTES):
                yield Chunk(name, pack, content)
    refs = f"update refs/shipped/{module.commit} {module.commit}\n"
    yield Chunk(name, pack, b"", refs.encode(), boundary)


def receive(chunk: Chunk, stop: threading.Event) -> None:
    repository = mirror(chunk.mirror)
    incoming = repository.root / f"incoming-{chunk.pack}.pack"
    with incoming.open("ab") as file:
        file.write(chunk.content)
    if chunk.content:
        return
    with FileLock(f"{repository.root}.lock"):
        repository.run("index-pack", incoming)
        if chunk.shallow:
            with (repository.root / "shallow").open("ab") as file:
                file.write(chunk.shallow)
        for suffix in (".pack", ".idx"):
            kept = repository.root / "objects" / "pack" / f"pack-{chunk.pack}{suffix}"
            incoming.with_suffix(suffix).replace(kept)
        incoming.with_suffix(".rev").unlink(missing_ok=True)
        repository.run("update-ref", "--stdin", stdin=chunk.refs)
