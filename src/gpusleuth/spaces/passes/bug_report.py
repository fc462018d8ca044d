"""What a report to the compiler's bug tracker needs."""

import difflib
import re
import shlex
from collections.abc import Iterator

from gpusleuth.errors import GpusleuthError
from gpusleuth.search.answers import Check
from gpusleuth.spaces.base import SearchEnd
from gpusleuth.spaces.explanation import Attachment
from gpusleuth.spaces.passes import listing, replay, survey
from gpusleuth.spaces.passes.pipeline import PLACEHOLDER, Pipeline, Step
from gpusleuth.spaces.settings import Settings

#: More than this is only in the file.
_MOST_CHARACTERS = 30_000
_CRASHED = re.compile("Stack dump|LLVM ERROR|Segmentation fault|died due to signal")
_CRASHED_IN = re.compile(r"""Running pass (?:'([^']*)'|"([^"]*)")""")


def versions_and_command(pipeline: Pipeline, settings: Settings) -> list[Attachment]:
    versions = [f"Fails: {pipeline.version or 'the compiler did not give its version'}"]
    if pipeline.good_version not in (None, pipeline.version):
        versions.append(f"Passes: {pipeline.good_version}")
    command = (pipeline.shown_command or survey.build_commands(settings)).replace(
        f" {PLACEHOLDER}", ""
    )
    return [
        Attachment("Compiler versions", "\n".join(versions)),
        Attachment("Compile command", command),
    ]


def limit_flags(pipeline: Pipeline, step: Step) -> Attachment:
    target, lines = step.compilation.target, [f"# In the command for {step.compilation.source}"]
    for verdict, limit in (("Passes", step.number - 1), ("Fails", step.number)):
        flags = pipeline.llvm_option(target, f"-opt-bisect-limit={limit}")
        lines.append(f"{verdict}: {shlex.join(flags)}")
    return Attachment("Flags that stop before and after the pass", "\n".join(lines))


def code_around(step: Step, end: SearchEnd) -> Iterator[Attachment]:
    """It also writes the two files, to the run's folder."""
    slot = end.slot_of(end.answer.old[0])
    if not step.compilation.command or slot is None:
        return
    try:
        texts = replay.code_around(step.compilation, step.number, slot)
    except GpusleuthError:
        return
    for side, text in zip(("before", "after"), texts, strict=True):
        if text:
            file = end.folder / f"{side}.{'mir' if '# Machine code' in text else 'll'}"
            file.write_text(text, encoding="utf-8")
            yield Attachment(f"IR {side} {step.run.name} ({file})", _shortened(text))
    if all(texts):
        before, after = (text.splitlines() for text in texts)
        change = "\n".join(difflib.unified_diff(before, after, "before", "after", lineterm=""))
        yield Attachment("What the pass changed", _shortened(change or "Nothing in the IR."))


def place_of_crash(step: Step, end: SearchEnd) -> Check:
    """Whether the compiler was still in that pass, with the limit set right after it."""
    build, name = end.last_build(end.answer.new), step.run.name
    log = end.folder / build.log if build else None
    if log is None or not log.is_file():
        return Check("crash-in-pass", "impossible", "The log of the failing build is gone.")
    text = log.read_text(encoding="utf-8", errors="replace")
    running = _CRASHED_IN.findall(text)
    in_back_end, in_optimiser = running[-1] if running else ("", "")
    is_last = listing.last_pass_line(text.splitlines()) == (step.number, True)
    is_named = in_back_end == name if step.run.is_in_back_end else not in_back_end
    # A stack that overflows leaves no room to print a report.
    is_killed = build is not None and build.failure is not None and build.failure.status > 128
    has_crashed = is_killed or bool(_CRASHED.search(text))
    if is_last and step.run.is_in_back_end and not is_named and name.islower():
        why = f"The compiler crashes in {in_back_end}, which may or may not be {name}."
        return Check("crash-in-pass", "impossible", why)
    if is_last and is_named and has_crashed:
        return Check("crash-in-pass", "passed", f"The compiler crashes while it runs {name}.")
    where = f", in {in_back_end or in_optimiser}" if running else ""
    why = f"The build fails only after {name} has run{where}, and the fault may lie there."
    return Check("crash-in-pass", "failed", why)


def _shortened(text: str) -> str:
    if len(text) <= _MOST_CHARACTERS:
        return text
    return text[:_MOST_CHARACTERS].rpartition("\n")[0] + "\n<...> The files have the rest."
