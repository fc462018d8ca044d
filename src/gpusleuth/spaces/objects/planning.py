"""Compare two build folders: which objects differ, and how a mix of them is linked."""

import filecmp
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from gpusleuth.errors import InputError
from gpusleuth.formats.paths import is_under, name_of
from gpusleuth.spaces.objects import built_in_paths, compile_commands
from gpusleuth.spaces.objects.builds import Build
from gpusleuth.spaces.objects.plan import Command, Object, Plan, stamp_of
from gpusleuth.units import count

_MOST_NAMED = 3
#: What a flag of the bad build puts beyond a search of objects.
_MADE_AT_LINK = {
    r"-flto(=\w+)?": (
        "With LTO, the linker makes the machine code, across objects. Only the IR in each object "
        "is mixed: a fault in the linker's own passes cannot be split, and an object may be "
        "named for code that is only inlined into it."
    ),
    r"-fgpu-rdc|-rdc=true|-dc|--device-c|--relocatable-device-code=true|-dlto": (
        "With relocatable device code, the device link makes the kernels, across objects. A fault "
        "in that link cannot be split, and an object may be named for code that it only calls."
    ),
}


def plan_for(good_folder: str | Path, bad_folder: str | Path, *, bad_links: bool = False) -> Plan:
    """With `bad_links`, mixes are linked as the bad build links."""
    good, bad = Build(good_folder), Build(bad_folder)
    _require_one_project(good, bad)
    objects, unbuilt = _differing(good, bad)
    warnings = [*_on_unbuilt(unbuilt, bad, has_others=bool(objects)), *_on_link_time(bad, objects)]
    if not objects:
        raise InputError(
            "Every object is the same in the two builds, byte for byte.",
            "Any difference is in a link, a library from elsewhere, or a file that the test reads.",
        )
    links, left_out = [], []
    linker = bad if bad_links else good
    for step in linker.links:
        for command in linker.commands_of(step):
            if _stays_inside(command, linker.root):
                links.append(command.moved(bad.root, good.root) if bad_links else command)
            elif command.output == step.output:
                raise InputError(
                    f"{linker.root} links {step.output}, which is outside its folder.",
                    "Configure both builds to keep their libraries and programs in their folders.",
                )
            else:
                left_out.append(f"{name_of(command.words[0])} for {name_of(step.output)}")
    if bad_links:
        warnings.append("The good build's links refuse the bad objects, so the bad one's are used.")
    if left_out:
        warnings.append(
            "These commands name files outside the build folder, so they are not run again, and "
            f"what they made stays as the good build has it: {_listed(left_out)}."
        )
    return Plan(good.root, bad.root, _named_apart(objects), tuple(links), tuple(warnings))


def _require_one_project(good: Build, bad: Build) -> None:
    remedy = "Give two build folders of the same project, the good one first."
    if os.path.samefile(good.root, bad.root):
        raise InputError(f"Both folders are {good.root}.", remedy)
    if good.project and bad.project and good.project != bad.project:
        raise InputError(
            f"The folders are of different projects, {good.project} and {bad.project}.", remedy
        )
    for build in (good, bad):
        if not any(os.path.isfile(step.output) for step in build.compiles.values()):
            raise InputError(f"{build.root} holds no compiled object.", "Build it first.")
    if good.compiles.keys().isdisjoint(bad.compiles):
        raise InputError(
            "The folders are of different projects: they have no object in common.", remedy
        )


def _differing(good: Build, bad: Build) -> tuple[list[Object], list[str]]:
    """New objects come first and dropped ones last, so that most mixes have all that they call."""
    added, changed, dropped, unbuilt = [], [], [], []
    for path in dict.fromkeys([*good.compiles, *bad.compiles]):
        sides = [f"{build.root}/{path}" for build in (good, bad)]
        at_good = stamp_of(sides[0]) if path in good.compiles else ""
        at_bad = stamp_of(sides[1]) if path in bad.compiles else ""
        source = (bad if path in bad.compiles else good).source_of(path)
        found = Object(source, source, path, at_good, at_bad)
        if at_good and at_bad:
            if not filecmp.cmp(sides[0], sides[1], shallow=False):
                changed.append(replace(found, compiled_by=_to_compile_again(good, bad, path)))
        elif at_good and path in bad.compiles:
            unbuilt.append(source)
        elif at_good:
            dropped.append(found)
        elif at_bad and path not in good.compiles:
            in_both = (other for other in bad.linked_with(path) if other in good.compiles)
            added.append(replace(found, beside=next(in_both, None)))
    return [*added, *changed, *dropped], unbuilt


def _to_compile_again(good: Build, bad: Build, path: str) -> tuple[Command, Command] | None:
    files = [place for place in built_in_paths.paths_in(good, path) if os.path.isfile(place)]
    pair = compile_commands.pair_of(good, bad, path) if files else None
    if pair is None:
        return None
    at_good = pair.taking(())
    macros = " ".join(word for word in at_good.words if word.startswith("-D"))
    return (at_good, pair.taking(pair.differences)) if all(f in macros for f in files) else None


def _named_apart(objects: list[Object]) -> tuple[Object, ...]:
    times = Counter(each.source for each in objects)
    names = (each.source if times[each.source] == 1 else each.path for each in objects)
    return tuple(
        replace(each, name=name.replace(" +", "_+"))
        for each, name in zip(objects, names, strict=True)
    )


def _stays_inside(command: Command, root: str) -> bool:
    """A step after the link may copy into the user's sources, and must not do so with a mix."""
    places = [command.folder, *filter(None, [command.stdout])]
    if command.output:
        places.append(command.output)
    else:
        arguments = (word.rpartition("=")[2] for word in command.words[1:])
        places += [command.path_of(word) for word in arguments if "/" in word or word == ".."]
    top = os.path.realpath(root)
    folders = {os.path.dirname(f"{place}/" if os.path.isdir(place) else place) for place in places}
    return all(is_under(os.path.realpath(folder), top) for folder in folders - {"/dev"})


def _on_unbuilt(sources: list[str], bad: Build, *, has_others: bool) -> Iterator[str]:
    if sources and not has_others:
        raise InputError(
            f"{bad.root} has not compiled {_listed(sources)}.",
            "Build it. If the compiler crashes, give that command to `gpusleuth bisect passes`.",
        )
    if sources:
        yield (
            f"The bad build has not compiled {count(len(sources), 'object')} that the good one "
            f"has, so these are not searched: {_listed(sources)}."
        )


def _on_link_time(bad: Build, objects: list[Object]) -> Iterator[str]:
    steps = (bad.compiles[each.path] for each in objects if each.bad)
    commands = "\n".join(step.recipe.command for step in steps if step.recipe)
    for flag, warning in _MADE_AT_LINK.items():
        if re.search(rf"\s({flag})\s", commands):
            yield warning


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
