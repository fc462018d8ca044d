"""The tools that the MCP server offers, and what each is allowed to do."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from gpusleuth.agent import arguments, bisecting
from gpusleuth.agent.answers import Json
from gpusleuth.agent.calls import Call
from gpusleuth.bisect.option_table import Options, SearchOptions
from gpusleuth.bisect.package_options import EnvOptions, VersionOptions

Handler = Callable[[Call, Any], Awaitable[Json]]


@dataclass(frozen=True)
class Tool:
    """`returns` is a name that `gpusleuth schema` knows."""

    name: str
    takes: type[arguments.Arguments]
    returns: str
    handler: Handler
    description: str
    read_only: bool = False
    #: Whether it may reach beyond this machine. A user's command always may.
    open_world: bool = True


def _command(*command: str) -> Handler:
    async def handler(call: Call, given: arguments.Arguments) -> Json:
        return (await call.run(command, given.words())).answer()

    return handler


async def _check_review(call: Call, given: arguments.ReviewCheck) -> Json:
    file = call.folder / "answer.json"
    file.write_bytes(msgspec.json.encode(given.answer))
    return (await call.run(["review", f"--check={file}"], given.words())).answer()


TOOLS = (
    Tool(
        "bisect_start",
        arguments.with_options(arguments.BisectStart, Options),
        "bisect",
        bisecting.starter(),
        "Start finding the commit that broke a test, a build, a timing or a kernel. Builds in "
        "private worktrees, and allows for flaky tests. Returns at once with `run`; the run goes "
        "on after this client has gone. Poll bisect_status.",
    ),
    Tool(
        "bisect_list",
        arguments.with_options(arguments.BisectList, SearchOptions),
        "bisect",
        bisecting.starter("list"),
        "Start finding the first bad one among ordered things, such as nightlies, image tags or "
        "toolchain folders. {item} in the commands becomes a line of the file. Poll bisect_status.",
    ),
    Tool(
        "bisect_envs",
        arguments.with_options(arguments.BisectEnvs, EnvOptions),
        "bisect",
        bisecting.starter("envs"),
        "Start finding the packages and variables to blame between two environments, and then "
        "their first bad releases. Installs mixes privately, and runs their code. Poll "
        "bisect_status.",
    ),
    Tool(
        "bisect_versions",
        arguments.with_options(arguments.BisectVersions, VersionOptions),
        "bisect",
        bisecting.starter("versions"),
        "Start finding the first bad release of a Python or conda package, and with `source` its "
        "commit. Installs releases into private environments, and runs their code. Poll "
        "bisect_status.",
    ),
    Tool(
        "bisect_objects",
        arguments.with_options(arguments.BisectObjects, SearchOptions),
        "bisect",
        bisecting.starter("objects"),
        "Start finding the object file, flag and compiler pass that make one of two build folders "
        "fail. {build} in the test becomes a mix of the two. Poll bisect_status.",
    ),
    Tool(
        "bisect_passes",
        arguments.with_options(arguments.BisectPasses, SearchOptions),
        "bisect",
        bisecting.starter("passes"),
        "Start finding the pass of clang, hipcc or nvcc at which a failure begins. Put {flags} "
        "among the compiler's flags in `build`. Poll bisect_status.",
    ),
    Tool(
        "bisect_status",
        arguments.BisectStatus,
        "bisect",
        bisecting.status,
        "A bisect as it stands. Only the status `found` names a culprit. `running`: ask again. "
        "`paused`: it awaits a verdict on `awaiting`, or else `progress` says why it stopped. For "
        "any other status, see `reason` and `next_steps`.",
        read_only=True,
        open_world=False,
    ),
    Tool(
        "bisect_mark",
        arguments.BisectMark,
        "bisect",
        bisecting.mark,
        "Give or overrule the verdict on a commit of a bisect, which then goes on in the "
        "background. A mark is taken as certain: when in doubt, mark `skip`.",
    ),
    Tool(
        "bisect_resume",
        arguments.BisectResume,
        "bisect",
        bisecting.resume,
        "Go on with a paused bisect in the background, accepting any suggested verdict.",
    ),
    Tool(
        "bisect_cancel",
        arguments.BisectRun,
        "bisect",
        bisecting.cancel,
        "Stop a running bisect, with its builds and tests. Its record is kept for bisect_resume.",
        open_world=False,
    ),
    Tool(
        "diff",
        arguments.DiffFiles,
        "diff",
        _command("diff"),
        "Compare the GPU machine code (SASS, PTX, AMDGPU) of two files or folders. The status is "
        "`identical`, `noise` (names, registers and layout only), `incomplete` (see `unread`) or "
        "`changed`, with diagnoses, regions and each kernel's resources.",
        read_only=True,
        open_world=False,
    ),
    Tool(
        "diff_revisions",
        arguments.DiffRevisions,
        "diff",
        _command("diff"),
        "Build two revisions outside the checkout, and compare their GPU machine code. Returns "
        "when both are built; `source` is the quickest way.",
    ),
    Tool(
        "logs",
        arguments.Logs,
        "logs",
        _command("logs"),
        "Summarise a test log, or compare it with an earlier one: what newly fails, and whether a "
        "seed, a dependency or the machine is the suspect. `doubtful` is no all-clear.",
        read_only=True,
    ),
    Tool(
        "flake",
        arguments.Flake,
        "flake",
        _command("flake"),
        "Rerun tests under many seeds and orders, and class each as stable, broken, "
        "seed-dependent, order-dependent, nondeterministic or undetermined. Returns when done, so "
        "set `budget` to the time that you can wait.",
    ),
    Tool(
        "stale",
        arguments.Stale,
        "stale",
        _command("stale"),
        "Find what an incremental Ninja or Make build has left out of date, building nothing. "
        "`unverified` is not `clean`, and only a `confirmed` finding is a fact.",
        read_only=True,
        open_world=False,
    ),
    Tool(
        "stale_audit",
        arguments.StaleAudit,
        "stale",
        _command("stale", "--audit"),
        "Rerun a build's generators and suspect commands to prove what is stale, then put the "
        "folder back. Use it where `stale` gives `unverified` or a suspect.",
    ),
    Tool(
        "review",
        arguments.Review,
        "review",
        _command("review"),
        "Review a pull request against a checklist's mechanical and heuristic rules. Posts "
        "nothing. The rules that need judgement are left to you: see review_rules.",
        read_only=True,
    ),
    Tool(
        "review_rules",
        arguments.ReviewRules,
        "review-rules",
        _command("review", "--list-rules"),
        "List a review profile's rules. Those whose `reported` is `model` are yours to judge.",
        read_only=True,
        open_world=False,
    ),
    Tool(
        "review_check",
        arguments.ReviewCheck,
        "review-check",
        _check_review,
        "Check that a review's answer is fit to post: its form, its anchors in the diff, its "
        "links. Name the pull request as for `review`.",
        read_only=True,
    ),
)
