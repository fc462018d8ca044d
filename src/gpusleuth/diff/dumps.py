"""Keep the listings that a comparison was made from."""

import shutil
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from gpusleuth import storage
from gpusleuth.diff.result import Kernel
from gpusleuth.kernels.inventory import Target
from gpusleuth.kernels.model import Function
from gpusleuth.safekeeping import Keeper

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


def write_listings(
    keeper: Keeper, side: str, target: Target, functions: Sequence[Function]
) -> None:
    """The two sides list their functions in the same order, so that any viewer can compare them."""
    arch = "".join(c if c.isalnum() or c in "+-" else "_" for c in target.arch)
    path = keeper.base / f"{arch}.{side}.dump.{_SUFFIXES[target.isa]}"
    parts = ["// The functions whose bytes or data differ between the two sides.\n"]
    parts += ("\n    ".join(_lines(function)) + "\n" for function in functions)
    keeper.write(path, "".join(parts).encode())


def write_index(keeper: Keeper, kernels: Iterable[Kernel]) -> None:
    rows = (f"{k.status}\t{k.arch}\t{k.file}\t{k.name}\t{k.demangled}\n" for k in kernels)
    keeper.write(keeper.base / "functions.tsv", "".join(rows).encode())


def _lines(function: Function) -> list[str]:
    listing = function.listing
    texts = [item.text for item in listing.instructions]
    for index in listing.targets.keys() | listing.references.keys():
        texts[index] = listing.spell(index)
    if listing.schedules:
        notes = {bits: listing.describe_schedule(bits) for bits in set(listing.schedules)}
        pairs = zip(texts, listing.schedules, strict=True)
        texts = [f"{text.ljust(64)} // {notes[bits]}" for text, bits in pairs]
    for index in {index for indices in listing.targets.values() for index in indices}:
        if index < len(texts):
            texts[index] = f"{listing.place(index)}:\n    {texts[index]}"
    facts = [f"// {name}: {fact.value}" for name, fact in function.properties.items()]
    return [f"\n{function.name}:", *facts, *texts]
