"""Turn what two sides list into packages that can be installed here, and say what cannot."""

import dataclasses
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from msgspec.structs import replace

from gpusleuth.errors import InputError
from gpusleuth.spaces.packages import index, installed, releases, ties
from gpusleuth.spaces.packages.request import (
    Request,
    conda_channels,
    configured_links,
    python_sources,
    requirement,
    with_links,
)
from gpusleuth.spaces.packages.sides.side import Held, Side
from gpusleuth.workspace.installing import conda, downloads, uv
from gpusleuth.workspace.installing.installer import NotInstallable, scratch_installer
from gpusleuth.workspace.installing.packages import Sources, name_in

_UNKNOWN = "no index has it"


class Settling:
    """`settle` changes both sides."""

    def __init__(self, good: Side, bad: Side, request: Request, leave_out: Collection[str]) -> None:
        self._sides = (good, bad)
        self._request = request
        self._left_out = set(map(name_in, leave_out))
        self._solved: dict[str, conda.CondaPackage] = {}
        self._sizes: dict[str, int] = {}
        self.sources = Sources()

    @property
    def size(self) -> int:
        return sum(self._sizes.values())

    def settle(self) -> Iterator[str]:
        """Yields warnings."""
        good, bad = self._sides
        has_python_part = not bad.is_conda or any(
            side.open_requirements or any(held.pin for held in side.packages.values())
            for side in self._sides
        )
        if bad.is_conda:
            # Beside pip's packages, only a bare name can be told for a channel.
            request = self._request
            chosen = [each for each in request.indexes if "/" not in each or not has_python_part]
            self.sources = Sources(
                channels=conda_channels(chosen or [*bad.channels, *good.channels])
            )
            indexes = tuple(each for each in request.indexes if each not in chosen)
            self._request = dataclasses.replace(request, indexes=indexes, requirements=())
            for side in self._sides:
                side.open_specs += request.requirements
                yield from self._solve(side)
        if has_python_part:
            self.sources = self._python_sources()
            yield from self._drop_what_is_not_to_be_had()
            yield from self._complete(bad, good)
            yield from self._complete(good, bad)

    def demands(self) -> tuple[ties.Demands, ties.Demands]:
        """For each side, what its packages that differ ask of others."""
        good, bad = self._sides
        return self._demands_of(good, bad), self._demands_of(bad, good)

    def _solve(self, side: Side) -> Iterator[str]:
        specs = [held.conda for held in side.packages.values() if held.conda]
        try:
            with scratch_installer() as installer:
                solved = conda.solve(installer, self.sources, [*specs, *side.open_specs])
        except NotInstallable as error:
            raise InputError(
                f"{side.name} cannot be installed: {error.message}",
                "Check its channels, or name what cannot be had with --leave-out.",
            ) from None
        named = {*side.packages, *(re.split(r"[^\w.+-]", spec)[0] for spec in side.open_specs)}
        for package in solved:
            if package.name not in side.packages or side.packages[package.name].conda:
                side.add_conda(package.name, package.version, package.build)
                self._solved[side.packages[package.name].conda] = package
                self._sizes[package.name] = installed.UNPACKED * package.size
        yield from _on_added(side, [p.name for p in solved if p.name not in named])

    def _python_sources(self) -> Sources:
        request, (good, bad) = self._request, self._sides
        own = [side.index for side in (bad, good) if side.index]
        indexes = [*(request.indexes or own or uv.configured_indexes())]
        indexes += [*bad.more_indexes, *good.more_indexes]
        python = request.python or bad.python or bad.python_version
        sources = python_sources(indexes, python, request.build_sdists)
        links = [*bad.links, *good.links, *([] if request.indexes or own else configured_links())]
        sources = replace(with_links(sources, links), channels=self.sources.channels)
        if bad.is_conda and (held := bad.packages.get("python")):
            return replace(sources, python_version=".".join(held.value.split(".")[:2]))
        for side in self._sides:
            if side.python_version not in (None, sources.python_version):
                # Files that were made for another Python would not load.
                side.packages = {n: Held(h.value, h.pin) for n, h in side.packages.items()}
        return sources

    def _drop_what_is_not_to_be_had(self) -> Iterator[str]:
        good, bad = self._sides
        obstacles = self._obstacles()
        names = sorted({name for of_side in obstacles for name in of_side})
        differing = [
            n for n in names if installed.differ(good.packages.get(n), bad.packages.get(n))
        ]
        unknown = {
            name: f"{name} {side.packages[name].value}"
            for side, of_side in zip(self._sides, obstacles, strict=True)
            for name in differing
            if of_side.get(name) == _UNKNOWN
        }
        if unknown:
            places = ", ".join((*self.sources.indexes, *self.sources.links))
            flags = " ".join(f"--leave-out {name}" for name in unknown)
            raise InputError(
                f"There is no release {installed.listed(list(unknown.values()))} at {places}.",
                f"Give its index with --index URL, or go on without it: {flags}",
            )
        held, left_out = [], []
        for name in names:
            why = obstacles[0].get(name) or obstacles[1][name]
            pairs = zip(self._sides, obstacles, strict=True)
            usable = [
                s.packages[name] for s, its in pairs if name in s.packages and name not in its
            ]
            values = (s.packages[name].value if name in s.packages else None for s in self._sides)
            if name in differing:
                held.append(f"{installed.change(name, *values)} ({why})")
            else:
                left_out.append(f"{name} ({why})")
            self._left_out.add(name)
            for side in self._sides:
                side.packages.pop(name, None)
                side.packages |= {name: usable[0]} if usable else {}
        if held:
            yield f"These packages differ, but cannot be swapped: {installed.listed(held)}."
        if left_out:
            yield f"These packages are left out of every environment: {installed.listed(left_out)}."

    def _obstacles(self) -> list[dict[str, str]]:
        """For each side: why each of its packages that cannot be installed cannot."""
        wanted = {
            name
            for side in self._sides
            for name, held in side.packages.items()
            if "===" in held.pin and not held.copy
        }
        known = index.releases_of_each(wanted, self.sources)
        return [
            {
                n: why
                for n in list(side.packages)
                if (why := self._obstacle(side, n, known.get(n, [])))
            }
            for side in self._sides
        ]

    def _obstacle(self, side: Side, name: str, known: list[index.Release]) -> str:
        held = side.packages[name]
        if held.copy:
            self._sizes[name] = uv.size_of(Path(held.copy))
        if held.copy or held.conda:
            return ""
        if "===" not in held.pin:
            return self._obstacle_to_address(held)
        if len(found := releases.matching(held.value, known)) != 1:
            return _UNKNOWN
        side.add_release(name, found[0].version)
        self._sizes[name] = installed.UNPACKED * found[0].size
        return found[0].obstacle

    def _obstacle_to_address(self, held: Held) -> str:
        address = held.pin.partition(" @ ")[2].partition("#")[0]
        if not address or (address.startswith("file:") and not address.endswith(".whl")):
            return "a local project, which --build 'uv pip install --no-deps PATH' can add"
        if address.startswith("file:") and not os.path.exists(index.path_in(address)):
            return "its file is not on this machine"
        is_usable = address.endswith(".whl") or self.sources.build_sdists
        return "" if is_usable else "it must be built, which --build-sdists allows"

    def _complete(self, side: Side, other: Side) -> Iterator[str]:
        """Add what its list leaves open. Both sides get the same versions of it, where possible."""
        extra = [str(requirement(each)) for each in self._request.requirements]
        asked = [*side.open_requirements, *extra]
        own = [held.pin for held in side.packages.values() if held.pin]
        preferred = [h.pin for h in (other.packages | side.packages).values() if h.pin]
        resolved: list[str] = []
        # A real environment need not be consistent, so its pins may not resolve together.
        for wanted in filter(None, [asked] if side.is_complete else [[*own, *asked], asked]):
            try:
                with scratch_installer() as installer:
                    resolved = uv.resolve(installer, self.sources, wanted, preferred)
                break
            except NotInstallable as error:
                if wanted == asked:
                    problem = f"{side.name} cannot be installed: {error.message}"
                    raise InputError(problem, "Check it, and --with and --index.") from None
        added = [p for p in resolved if name_in(p) not in {*side.packages, *self._left_out}]
        for pin in added:
            side.add_requirement(requirement(pin))
        if not side.is_complete:
            yield from _on_added(
                side, [n for n in map(name_in, added) if n not in map(name_in, extra)]
            )

    def _demands_of(self, side: Side, other: Side) -> ties.Demands:
        changed = {
            name: held
            for name, held in side.packages.items()
            if installed.differ(held, other.packages.get(name))
        }
        demands = {n: ties.of_conda(self._solved[h.conda]) for n, h in changed.items() if h.conda}
        folders = {name: Path(held.copy) for name, held in changed.items() if held.copy}
        pins = [held.pin for held in changed.values() if held.pin and not held.copy]
        with scratch_installer() as installer, downloads.in_use():
            try:
                folders |= uv.unpack(installer, self.sources, pins)
            except NotInstallable as error:
                problem = f"{side.name} cannot be installed: {error.message}"
                raise InputError(problem, "Name what cannot be had with --leave-out.") from None
            for name in changed.keys() & folders.keys():
                declared = uv.requirements_of(folders[name])
                demands[name] = ties.of_python(declared, self.sources.python_version)
        return demands


def _on_added(side: Side, names: list[str]) -> Iterator[str]:
    if names:
        yield (
            f"{side.name} gives no version of these, so today's were taken, and they may not be "
            f"those that it had: {installed.listed(names)}."
        )
