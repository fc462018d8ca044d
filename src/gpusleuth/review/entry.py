"""Review a pull request, check another reviewer's answer, or list a profile's rules."""

import contextlib
from pathlib import Path
from typing import Literal

from gpusleuth.errors import InputError
from gpusleuth.events import SILENT, Listener
from gpusleuth.llm.model import DEFAULT_CONTEXT, Model
from gpusleuth.review.answering import gate, sanitiser
from gpusleuth.review.answering.assembly import assemble
from gpusleuth.review.answering.threads import read_threads
from gpusleuth.review.check_results import Judgement
from gpusleuth.review.checking.engine import run_checks
from gpusleuth.review.profile import load_profile
from gpusleuth.review.result import AnswerCheck, Review, RuleList
from gpusleuth.review.rules import catalogue
from gpusleuth.review.sources.choice import Choice, profile_on_disk


def review(
    *,
    repo: str | Path | None = None,
    base: str | None = None,
    head: str | None = None,
    bundle: str | Path | None = None,
    pr: int | None = None,
    body_file: str | Path | None = None,
    profile: str | Path = "llvm",
    rules: Literal["mechanical", "all"] = "all",
    model: str | None = None,
    model_url: str | None = None,
    model_turns: int = 20,
    model_api: Literal["anthropic", "openai"] | None = None,
    model_context: int = DEFAULT_CONTEXT,
    working_copy: bool = False,
    untracked: bool = True,
    listener: Listener = SILENT,
) -> Review:
    """Review a pull request against a profile, changing and posting nothing.

    Name it by one of `base` (with `head`, and `body_file` for its description), `bundle` and `pr`.
    `working_copy` reviews uncommitted work, and with `base` the branch's commits too.
    `profile` is `llvm`, `rocmlir-triton`, `cuda-hip` or a TOML file.

    Code leaves the machine only if `model` names one. It is given the diff in parts that fit
    `model_context` tokens, and has `model_turns` requests for each part.

    `to_json` of the result's `answer` is what the command prints with `--json`.
    """
    client = None
    if model:
        client = Model(model, base_url=model_url, api=model_api, context=model_context)
    choice = Choice(repo, base, head, bundle, pr, body_file, working_copy, untracked)
    with choice.open(profile) as (pull, loaded):
        catalogue.verify(loaded)
        checked = run_checks(pull, loaded, mechanical_only=rules == "mechanical", listener=listener)
        threads = read_threads(pull, loaded)
        judgement = Judgement()
        if client:
            from gpusleuth.review.judging.model_pass import judge

            judgement = judge(client, model_turns, pull, loaded, checked, threads, listener)
        return assemble(pull, loaded, checked, judgement, threads)


def check_review(
    answer: str | Path,
    *,
    repo: str | Path | None = None,
    base: str | None = None,
    head: str | None = None,
    bundle: str | Path | None = None,
    pr: int | None = None,
    profile: str | Path = "llvm",
    working_copy: bool = False,
) -> AnswerCheck:
    """Check that the JSON file `answer` is fit to post on a pull request, named as for `review`.

    With no pull request named, anchors and thread ids cannot be checked.
    """
    with Path(answer).open("rb") as file:
        data = file.read(sanitiser.MAX_ANSWER_BYTES + 1)
    choice = Choice(repo, base, head, bundle, pr, working_copy=working_copy)
    opened = (
        choice.open(profile)
        if choice.sources_named or head
        else contextlib.nullcontext((None, load_profile(str(profile), profile_on_disk)))
    )
    with opened as (pull, loaded):
        try:
            return gate.check(data, loaded, pull)
        except (ValueError, RecursionError) as error:
            remedy = "It must hold one JSON object in UTF-8, and nothing else."
            raise InputError(f"{answer} cannot be read: {error}", remedy) from None


def review_rules(profile: str | Path = "llvm") -> RuleList:
    """The rules of a profile, each with how it is reported."""
    loaded = load_profile(str(profile), profile_on_disk)
    catalogue.verify(loaded)
    return RuleList(loaded.name, tuple(map(catalogue.describe, loaded.rules.values())))
