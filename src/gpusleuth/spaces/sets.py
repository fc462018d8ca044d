"""The base of the spaces that search a set: packages, variables, objects, flags or hunks."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from gpusleuth.search.points import Point
from gpusleuth.search.sets import SetLines
from gpusleuth.spaces.base import SearchEnd, Space
from gpusleuth.spaces.explanation import Explanation
from gpusleuth.workspace.setup import Setup

_MOST_LISTED = 20


class SetSpace(SetLines, Space):
    """No name in `items` may hold " +"."""

    noun = "mix"

    @abstractmethod
    def setup_with(self, chosen: Sequence[str]) -> Setup:
        """The good side, with these items taken from the bad."""

    @abstractmethod
    def explain_items(self, found: Sequence[str], end: SearchEnd) -> Explanation:
        """`found` holds every item that must go back before the bad side passes."""

    def setup(self, point: Point) -> Setup:
        return self.setup_with(self.chosen_at(point))

    def found_in(self, end: SearchEnd) -> list[str]:
        answers = (end.answer, *end.conclusion.other_culprits)
        return [item for answer in answers for item in self.items_of(answer)]

    def explain(self, end: SearchEnd) -> Explanation:
        answer = end.answer
        if end.conclusion.status != "found":
            return Explanation(reason=self._describe_candidates(end))
        explanation = self.explain_items(self.found_in(end), end)
        warnings = list(explanation.warnings)
        named = " and ".join(self.items_of(answer))
        if answer.skipped:
            warnings.append(
                f"The failure needs {named}, and perhaps more: mixes with fewer of the other "
                "differences gave no verdict."
            )
        for other in end.conclusion.other_culprits:
            also = " with ".join(self.items_of(other))
            warnings.append(f"{also} causes the failure too, without {named}.")
        return replace(explanation, warnings=tuple(warnings))

    def _describe_candidates(self, end: SearchEnd) -> str:
        passing = set(self.chosen_at(end.answer.old[0]))
        hidden = [item for item in self.chosen_at(end.answer.new) if item not in passing]
        more = " and more" if len(hidden) > _MOST_LISTED else ""
        listed = ", ".join(hidden[:_MOST_LISTED])
        return f"One of these is to blame, but they could not be tried apart: {listed}{more}."
