"""`gpusleuth demo --packages`: from two environments down to a real package's first bad release."""

from pathlib import Path

from gpusleuth.bisect import runs
from gpusleuth.bisect.package_searches import EnvsSearch
from gpusleuth.bisect.result import BisectResult
from gpusleuth.bisect.summary import command_line
from gpusleuth.demo.folder import empty_folder
from gpusleuth.events import SILENT, Listener

#: Small packages with wheels for every Python, each in its older and its newer version.
_PACKAGES = {
    "attrs": ("23.2.0", "25.3.0"),
    "click": ("8.1.7", "8.3.0"),
    "filelock": ("3.13.1", "3.18.0"),
    "idna": ("3.6", "3.10"),
    "packaging": ("23.2", "25.0"),
    "platformdirs": ("4.2.0", "4.3.8"),
    "tqdm": ("4.66.2", "4.67.1"),
}

_TEST = """\
import click


@click.command()
@click.option("--half", "precision", flag_value="fp16", default=False)
def train(precision):
    assert not precision, f"without --half, the precision is {precision!r}"


train([])
"""


def demo(folder: str | Path | None = None, *, listener: Listener = SILENT) -> BisectResult:
    root = empty_folder(folder)
    good, bad = root / "good.txt", root / "bad.txt"
    for side, file in enumerate((good, bad)):
        pins = (f"{name}=={versions[side]}\n" for name, versions in _PACKAGES.items())
        file.write_text("".join(pins), encoding="utf-8")
    (root / "train.py").write_text(_TEST, encoding="utf-8")
    settings = EnvsSearch(good, bad, root, {"test": "python train.py"}).to_run(listener)
    listener.note(f"Wrote two lists of packages to {root}. train.py works with only one of them.")
    listener.note(f"\n$ {command_line.of(settings)}\n")
    return runs.start(settings, None, listener)
