"""`gpusleuth review`."""

from pathlib import Path
from typing import Any

import click

from gpusleuth.cli.common import Common, common_options, example

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_CHECK_STATUS = {"valid": 0, "invalid": 1, "undetermined": 3}


@click.command(
    "review",
    epilog=example(
        "gpusleuth review --base origin/main",
        "gpusleuth review --pr 123 --profile rocmlir-triton --json",
        "gpusleuth review --base origin/main --check answer.json",
    ),
)
@click.option("--base", metavar="REV", help="Review from the merge-base with this branch.")
@click.option("--head", metavar="REV", help="The last commit to review.  [default: HEAD]")
@click.option("--body-file", type=_FILE, help="The pull request's description.")
@click.option(
    "--bundle",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Review the bundle that a CI job put in this folder.",
)
@click.option("--pr", type=click.IntRange(1), metavar="NUMBER", help="Fetch it through gh.")
@click.option(
    "--profile",
    default="llvm",
    metavar="NAME|FILE",
    help="llvm, rocmlir-triton or a TOML file.  [default: llvm]",
)
@click.option(
    "--rules",
    type=click.Choice(["mechanical", "all"]),
    default="all",
    help="mechanical leaves out the heuristic rules.  [default: all]",
)
@click.option("--model", metavar="NAME", help="Send the change to this model for judgement rules.")
@click.option("--model-url", metavar="URL", help="The base address of a gateway to the model.")
@click.option(
    "--model-turns",
    type=click.IntRange(1),
    default=20,
    metavar="N",
    help="The most requests that the model may make.  [default: 20]",
)
@click.option("--check", "answer", type=_FILE, help="Validate this answer instead of reviewing.")
@click.option("--list-rules", is_flag=True, help="List the profile's rules and who judges each.")
@common_options("sarif")
def command(common: Common, answer: Path | None, list_rules: bool, **options: Any) -> int:
    """Review a pull request against a checklist, read-only."""
    if answer is None and not list_rules:
        return _review(common, options)
    if common.format == "sarif" or options["model"] or (answer and list_rules):
        raise click.UsageError("--check and --list-rules go alone, without --model or sarif.")
    if answer is not None:
        return _check(common, answer, options)
    from gpusleuth.report.review import describe_rules
    from gpusleuth.review.entry import review_rules

    rules = review_rules(options["profile"])
    common.show(rules, lambda: describe_rules(rules))
    return 0


def _review(common: Common, options: dict[str, Any]) -> int:
    from gpusleuth.records import to_json
    from gpusleuth.report import sarif
    from gpusleuth.report.review import describe
    from gpusleuth.review.entry import review

    with common.listener() as listener:
        result = review(repo=common.repo, listener=listener, **options)
    formats = {"json": lambda: to_json(result.answer) + "\n", "sarif": lambda: sarif.render(result)}
    common.show(result, lambda: describe(result), formats)
    if result.incomplete:
        return 3
    return int(result.answer.verdict == "REQUEST_CHANGES")


def _check(common: Common, answer: Path, options: dict[str, Any]) -> int:
    from gpusleuth.report.review import describe_check
    from gpusleuth.review.entry import check_review

    named = {name: options[name] for name in ("base", "head", "bundle", "pr", "profile")}
    result = check_review(answer, repo=common.repo, **named)
    common.show(result, lambda: describe_check(result))
    return _CHECK_STATUS[result.status]
