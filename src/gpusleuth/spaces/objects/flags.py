"""The differences between one object's two compile commands as a space."""

import re
import shlex
from collections.abc import Sequence

import msgspec

from gpusleuth.spaces.base import SearchEnd
from gpusleuth.spaces.explanation import Explanation, Link
from gpusleuth.spaces.objects.compile_commands import COMPILER, SOURCES
from gpusleuth.spaces.objects.subject import Subject
from gpusleuth.spaces.sets import SetSpace
from gpusleuth.spaces.settings import Settings
from gpusleuth.workspace.setup import Setup

#: These change which code is compiled, so no pass is to blame.
_CHANGES_CODE = re.compile(rf"(no )?'?-([DUI]|include|isystem).*|{SOURCES}")


class FlagSpace(SetSpace):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._subject = msgspec.convert(settings.arguments, Subject)
        self._differences = self._subject.commands.differences

    @property
    def items(self) -> Sequence[str]:
        return self._differences

    def setup_with(self, chosen: Sequence[str]) -> Setup:
        return self._subject.setup_with(chosen)

    def explain_items(self, found: Sequence[str], end: SearchEnd) -> Explanation:
        source, links, warnings = self._subject.source, [], []
        parts = {part.name: part for part in self._subject.commands.parts}
        for name in found:
            if name not in (COMPILER, SOURCES):
                old, new = (
                    shlex.join(flag) or None for flag in (parts[name].good, parts[name].bad)
                )
                links.append(Link("flag", name, old, new, end.conclusion.confidence))
        if others := " and ".join(name for name in found if name in (COMPILER, SOURCES)):
            warnings.append(
                f"The failure in {source} needs {others} of the bad build as well as the flag."
                if links
                else f"The flags of {source} differ, but the failure comes with {others}."
            )
        return Explanation(chain=tuple(links), warnings=tuple(warnings))

    def next_searches(self, end: SearchEnd) -> Sequence[Settings]:
        if all(map(_CHANGES_CODE.fullmatch, self.items_of(end.answer))):
            return ()
        return self._subject.search_of_passes(self.settings)

    def searches_instead(self, status: str) -> Sequence[Settings]:
        """One compiler may refuse the other's flags, or the good one may be gone."""
        if status == "bad-passes":
            return ()
        return self._subject.search_of_passes(self.settings)
