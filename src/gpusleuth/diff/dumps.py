"""Keep the listings that a comparison was made from."""

import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gpusleuth import storage
from gpusleuth.diff.result import Kernel
from gpusleuth.kernels.inventory import Target
from gpusleuth.kernels.model import Function

_SUFFIXES = {"sass": "sass", "ptx": "ptx", "amdgcn": "s"}
_KEPT_SECONDS = 30 * 24 * 3600


def create_folder(chosen: str | Path | None) -> Path:
    if chosen is not None:
        Path(chosen).mkdir(parents=True, exist_ok=True)
        return Path(chosen).absolute()
    parent = storage.home() / "dumps"
    parent.mkdir(parents=True, exist_ok=True)
    for old in parent.iterdir():
        if time.time() - old.stat().st_mtime > _KEPT_SECONDS:
            shutil.rmtree(old, ignore_errors=True)
    return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=parent))


def write_listings(folder: Path, side: str, target: Target, functions: Sequence[Function]) -> None:
    """The two sides list their functions in the same order, so that any viewer can compare them."""
    arch = "".join(c if c.isalnum() or c in "+-" else "_" for c in target.arch)
    path = folder / f"{arch}.{side}.dump.{_SUFFIXES[target.isa]}"
    with path.open("w", encoding="utf-8") as file:
        file.write("// The functions whose bytes or data differ between the two sides.\n")
        for function in functions:
            file.write("\n".join(_lines(function)) + "\n")


def write_index(folder: Path, kernels: Iterable[Kernel]) -> None:
    rows = (f"{k.status}\t{k.arch}\t{k.file}\t{k.name}\t{k.demangled}\n" for k in kernels)
    (folder / "functions.tsv").write_text("".join(rows), encoding="utf-8")


def _lines(function: Function) -> Iterator[str]:
    listing = function.listing
    yield f"\n{function.name}:"
    yield from (f"    // {name}: {fact.value}" for name, fact in function.properties.items())
    landings = {index for indices in listing.targets.values() for index in indices}
    linked = listing.targets.keys() | listing.references.keys()
    notes = {bits: listing.describe_schedule(bits) for bits in set(listing.schedules or ())}
    for index, item in enumerate(listing.instructions):
        if index in landings:
            yield f"  {listing.place(index)}:"
        text = listing.spell(index) if index in linked else item.text
        yield (
            f"    {text:64} // {notes[listing.schedules[index]]}"
            if listing.schedules
            else f"    {text}"
        )
