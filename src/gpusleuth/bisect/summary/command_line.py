"""Spell a run's settings as the command that starts it."""

import shlex

from gpusleuth.spaces.settings import DEFAULT_CONFIDENCE, Settings


def of(settings: Settings) -> str:
    """A recipe that flags cannot express is left to `gpusleuth.toml`, or named by `--recipe`."""
    recipe, test = settings.recipe, settings.recipe.test
    only = recipe.stages[0] if len(recipe.stages) == 1 and not settings.recipe_file else None
    confidence = settings.confidence if settings.confidence != DEFAULT_CONFIDENCE else None
    values: list[tuple[str, object]] = [
        ("--repo", settings.repository),
        ("--good", settings.good.commit[:12]),
        ("--bad", settings.bad.commit[:12]),
        ("--recipe", settings.recipe_file),
        ("--configure", only and only.configure),
        ("--build", only and only.build),
        ("--test", test.command),
        ("--timeout", test.timeout),
        ("--expect", test.expect),
        ("--health", test.health),
        ("--metric", test.metric),
        ("--kernel", settings.kernel),
        ("--when", settings.when),
        ("--confidence", confidence),
        ("--jobs", settings.jobs),
        ("--scheduler", settings.scheduler),
        ("--resource", settings.resource),
        *(("--path", path) for path in settings.chosen_paths),
        *(("--pin", path) for path in test.pin),
        *(("--artifact", glob) for glob in recipe.artifacts),
        *(("--stage", name) for name in settings.stages or ()),
        *(("--skip-check", name) for name in settings.skipped_checks),
    ]
    switches = {
        "--in-place": settings.in_place,
        "--interactive": settings.interactive,
        "--first-parent": settings.first_parent,
        "--find-fix": settings.find_fix,
        "--builds=clean": settings.always_clean,
    }
    words = [word for flag, value in values if value for word in (flag, str(value))]
    return shlex.join(["gpusleuth", "bisect", *words, *(f for f, on in switches.items() if on)])
