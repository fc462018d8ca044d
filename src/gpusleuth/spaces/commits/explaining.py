"""What a search of commits says about its answer."""

from gpusleuth.search.points import Point
from gpusleuth.spaces.base import SearchEnd
from gpusleuth.spaces.commits import next_steps
from gpusleuth.spaces.commits.culprit import CulpritCommit
from gpusleuth.spaces.commits.graph import GitGraph
from gpusleuth.spaces.explanation import Explanation, Link, Mention
from gpusleuth.spaces.settings import Settings
from gpusleuth.units import short_id


def explain_commits(settings: Settings, git: GitGraph, end: SearchEnd) -> Explanation:
    def mention(point: Point) -> Mention:
        subject = git.repository_of(point).commit(point.inner_id).subject
        return Mention(point.inner_id, subject, point.path or None)

    answer = end.answer
    via = tuple(map(mention, answer.via))
    if end.conclusion.status != "found":
        return Explanation(via=via, reason=_describe_shallow_cut(git, end))
    first, *others = (
        CulpritCommit(settings, git, end, one) for one in (answer, *end.conclusion.other_culprits)
    )
    return Explanation(
        chain=tuple(_link(one, end.conclusion.confidence) for one in (first, *others)),
        culprit=first.described(),
        other_culprits=tuple(other.described() for other in others),
        via=via,
        sides=tuple(map(mention, answer.old)) if len(answer.old) > 1 else (),
        likely_cause=first.likely_cause(end.kernels),
        warnings=tuple(next_steps.warnings_on_culprit(end, first)),
        next_steps=tuple(next_steps.for_culprit(end, first)),
    )


def _describe_shallow_cut(git: GitGraph, end: SearchEnd) -> str:
    answer = end.answer
    if not (answer.via and answer.candidates and git.is_cut_off(answer.candidates[0])):
        return ""
    return (
        f"The change came in with {short_id(answer.new.inner_id)}, from commits that this shallow "
        "clone may lack. Run `git fetch --unshallow`, and bisect again."
    )


def _link(culprit: CulpritCommit, confidence: float | None) -> Link:
    point = culprit.point
    return Link("commit", point.path or None, culprit.previous.inner_id, point.inner_id, confidence)
