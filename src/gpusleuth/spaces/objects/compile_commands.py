"""The two commands that compiled one object, and commands that lie between them."""

import difflib
import re
import shlex
from collections.abc import Collection, Iterator, Sequence

from gpusleuth.records import Record
from gpusleuth.spaces.objects.builds import Build
from gpusleuth.spaces.objects.plan import Command, mentions_of

COMPILER, SOURCES = "the compiler", "the sources"

_WITH_A_VALUE = re.compile(
    r"-[IDUxo]|-M[FTQJ]|-mllvm|-X[\w-]+|-include|-i(system|quote|dirafter|macros|sysroot)"
    r"|-target|-arch|-gencode|-ccbin|-maxrregcount|--param|--options-file|--keep-dir"
)
#: These would write beside the user's own files.
_SIDE_OUTPUT = re.compile(r"-M(M?D|P|[FTQJ].*)|--?save-temps.*|--?keep(-dir.*)?|-ftime-trace=.*")
#: Flags that begin alike take each other's place, as -O2 does for -O1.
_FAMILY = re.compile(r"-O|-[^=]+=|-[fm](?:no-)?(.+)|.*", re.S)

_Flag = tuple[str, ...]


class Part(Record, frozen=True):
    """What each command has at one place. Either may have nothing."""

    good: _Flag
    bad: _Flag
    #: What the search calls it, where the two differ.
    name: str | None = None


class CommandPair(Record, frozen=True):
    #: Where each side's command runs. That goes with the sources.
    folders: tuple[str, str]
    #: The first is the compiler.
    parts: tuple[Part, ...]

    @property
    def differences(self) -> list[str]:
        return list(dict.fromkeys(part.name for part in self.parts if part.name))

    def taking(self, chosen: Collection[str]) -> Command:
        """The good command, with these differences taken from the bad."""
        words = (part.bad if part.name in chosen else part.good for part in self.parts)
        return Command(self.folders[SOURCES in chosen], tuple(w for flag in words for w in flag))


def pair_of(good: Build, bad: Build, path: str) -> CommandPair | None:
    """None where a side has no plain compile command for that object."""
    old, new = good.compile_command(path), bad.compile_command(path)
    if old is None or new is None:
        return None
    (good_program, *at_good), (bad_program, *at_bad) = _flags(old.words), _flags(new.words)
    # A compiler that was upgraded between the builds still has the same path.
    is_same = good_program == bad_program and good.producer_of(path) == bad.producer_of(path)
    parts = [Part(good_program, bad_program, None if is_same else COMPILER)]
    matcher = difflib.SequenceMatcher(
        a=[_neutral(flag, good) for flag in at_good],
        b=[_neutral(flag, bad) for flag in at_bad],
        autojunk=False,
    )
    for tag, good_start, good_end, bad_start, bad_end in matcher.get_opcodes():
        goods, bads = at_good[good_start:good_end], at_bad[bad_start:bad_end]
        if tag != "equal":
            parts += _changes(goods, bads)
            continue
        # Each side's own folders may hold other sources, or headers that were generated otherwise.
        for before, after in zip(goods, bads, strict=True):
            parts.append(Part(before, after, SOURCES if before != after else None))
    return CommandPair((old.folder, new.folder), tuple(parts))


def _flags(words: Sequence[str]) -> Iterator[_Flag]:
    remaining = iter(words)
    for word in remaining:
        flag = [word]
        while _WITH_A_VALUE.fullmatch(flag[-1]) and (value := next(remaining, None)) is not None:
            flag.append(value)
        if flag == ["-Xclang", "-include-pch"]:
            # It fits no other flags than its own, and CMake includes the header itself too.
            next(remaining, None), next(remaining, None)
        elif not _SIDE_OUTPUT.fullmatch(word):
            yield tuple(flag)


def _neutral(flag: _Flag, build: Build) -> _Flag:
    """So that a flag which only names each side's own folder is no flag that differs."""
    root, sources = mentions_of(build.root), mentions_of(build.source_dir)
    return tuple(sources.sub("<sources>", root.sub("<build>", word)) for word in flag)


def _changes(goods: list[_Flag], bads: list[_Flag]) -> Iterator[Part]:
    for new in bads:
        old = next((flag for flag in goods if _family(flag) == _family(new)), ())
        if old:
            goods.remove(old)
        yield Part(old, new, _spelt(new))
    for old in goods:
        yield Part(old, (), f"no {_spelt(old)}")


def _family(flag: _Flag) -> str:
    found = _FAMILY.match(" ".join(flag))
    return (found[1] or found[0]) if found else ""


def _spelt(flag: _Flag) -> str:
    return shlex.join(flag).replace(" +", "_+")
