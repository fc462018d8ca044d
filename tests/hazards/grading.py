"""Mark a bisect's JSON result against what the history is known to hold."""

from hazards.model import OLD_BRANCH
from hazards.world import World

RIGHT, PARTIAL, WRONG, NO_ANSWER = GRADES = ("right", "partial", "wrong", "no answer")


def ids(commits: list) -> set[str]:
    return {commit["sha"] if isinstance(commit, dict) else commit for commit in commits}


def grade(world: World, result: dict) -> str:
    """`partial` is one true culprit of two, with no word of the other."""
    history = world.history
    culprits = {world.shas[number] for number in history.culprits}
    enough = set(culprits)
    if history.culprit == OLD_BRANCH:
        # The clone lacks the culprit. The merge that brought it in is the best single answer, and
        # among candidates the commit at the cut stands for all that is behind it.
        affected = history.since(OLD_BRANCH)
        merge = min(affected.intersection(history.merges()))
        cut = min(affected - {OLD_BRANCH})
        enough |= {world.shas[merge], world.shas[cut]}
        if result["status"] == "found" and ids([result["culprit"]]) == {world.shas[merge]}:
            culprits = {world.shas[merge]}

    if result["status"] == "found":
        blamed = ids([result["culprit"], *result.get("other_culprits", [])])
        if blamed == culprits:
            return RIGHT
        return PARTIAL if blamed < culprits else WRONG
    if result["status"] == "no-culprit":
        return WRONG
    if result["status"] == "ambiguous":
        candidates = ids(result["candidates"])
        if candidates and not candidates & enough:
            return WRONG
    return NO_ANSWER
