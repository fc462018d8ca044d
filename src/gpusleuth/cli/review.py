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
        "gpusleuth review --working-copy --profile cuda-hip",
        "gpusleuth review --pr 123 --profile rocmlir-triton --json",
        "gpusleuth review --base origin/main --check answer.json",
    ),
)
@click.option("--base", metavar="REV", help="Review from the merge-base with this branch.")
@click.option("--head", metavar="REV", help="The last commit to review.  [default: HEAD]")
@click.option("--working-copy", is_flag=True, help="Review uncommitted work too.")
@click.option(
    "--untracked/--no-untracked",
    default=True,
    help="Whether the working copy includes files that git does not track.  [default: it does]",
)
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
    help="llvm, rocmlir-triton, cuda-hip or a TOML file.  [default: llvm]",
)
@click.option(
    "--rules",
    type=click.Choice(["mechanical", "all"]),
    default="all",
    help="mechanical leaves out the heuristic rules.  [default: all]",
)
@click.option("--model", metavar="NAME", help="Send the change to this model to review as well.")
@click.option("--model-url", metavar="URL", help="The address of the model's server.")
@click.option(
    "--model-api",
    type=click.Choice(["anthropic", "openai"]),
    help="The server's protocol. vLLM, llama.cpp and Ollama speak openai.",
)
@click.option(
    "--model-context",
    type=click.IntRange(1),
    default=128_000,
    metavar="TOKENS",
    help="The size of the model's context. A larger diff is split.  [default: 128000]",
)
@click.option(
    "--model-turns",
    type=click.IntRange(1),
    default=20,
    metavar="N",
    help="The most requests for each part of the diff.  [default: 20]",
)
@click.option("--check", "answer", type=_FILE, help="Validate this answer instead of reviewing.")
@click.option("--list-rules", is_flag=True, help="List the profile's rules and who judges each.")
@click.option(
    "--annotations",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write what --format github prints to this file.",
)
@common_options("sarif", "github")
def command(
    common: Common, answer: Path | None, list_rules: bool, annotations: Path | None, **options: Any
) -> int:
    """Review a pull request for GPU bugs or against a checklist, read-only."""
    if answer is None and not list_rules:
        return _review(common, annotations, options)
    if common.format in ("sarif", "github") or options["model"] or (answer and list_rules):
        raise click.UsageError(
            "--check and --list-rules go alone, without --model, sarif or github."
        )
    if answer is not None:
        return _check(common, answer, options)
    from gpusleuth.report.review import describe_rules
    from gpusleuth.review.entry import review_rules

    rules = review_rules(options["profile"])
    common.show(rules, lambda: describe_rules(rules))
    return 0


def _review(common: Common, annotations: Path | None, options: dict[str, Any]) -> int:
    from gpusleuth.records import to_json
    from gpusleuth.report import github, sarif
    from gpusleuth.report.review import describe
    from gpusleuth.review.entry import review

    with common.listener() as listener:
        result = review(repo=common.repo, listener=listener, **options)
    formats = {
        "json": lambda: to_json(result.answer) + "\n",
        "sarif": lambda: sarif.render(result),
        "github": lambda: github.render(result),
    }
    common.show(result, lambda: describe(result), formats)
    if annotations:
        from gpusleuth import safekeeping

        for notice in safekeeping.write(annotations, github.render(result)):
            click.echo(f"warning: {notice}", err=True)
    if result.incomplete:
        return 3
    return int(result.answer.verdict == "REQUEST_CHANGES")


def _check(common: Common, answer: Path, options: dict[str, Any]) -> int:
    from gpusleuth.report.review import describe_check
    from gpusleuth.review.entry import check_review

    named = {
        name: options[name] for name in ("base", "head", "bundle", "pr", "profile", "working_copy")
    }
    result = check_review(answer, repo=common.repo, **named)
    common.show(result, lambda: describe_check(result))
    return _CHECK_STATUS[result.status]
