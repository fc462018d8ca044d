"""Does the pass cause the failure, or does it only shape the code for another fault?"""

import shlex
from dataclasses import dataclass
from pathlib import Path

from gpusleuth.search.answers import Check
from gpusleuth.search.settings import Goal
from gpusleuth.spaces.experiments import Experiments, Seen
from gpusleuth.spaces.passes import switches
from gpusleuth.spaces.passes.assemblers import GCC
from gpusleuth.spaces.passes.listing import HOST
from gpusleuth.spaces.passes.pipeline import Pipeline
from gpusleuth.spaces.passes.variants import Variant

#: How many further limits are tried, to see whether a kernel condition comes and goes.
_SAMPLES, _SAMPLES_WHEN_SLOW = 20, 5
_UBSAN = ("-fsanitize=undefined,local-bounds", "-fsanitize-trap=all")
#: What the sanitizers do not see, and the flags that take that freedom from the compiler.
_LIBERTIES = {
    "breaks the aliasing rules": ("-fno-strict-aliasing",),
    "reads a variable before it is set": ("-ftrivial-auto-var-init=pattern",),
    "depends on how floating-point sums are rounded": ("-fno-fast-math", "-ffp-contract=off"),
    "has an endless loop with no effect": ("-fno-finite-loops",),
    "breaks the promise of `restrict` or `__builtin_assume`": (
        *(f"-D{word}=" for word in ("restrict", "__restrict", "__restrict__")),
        "-D__builtin_assume(x)=(void)0",
        "-Wno-macro-redefined",
    ),
}
_GLOBAL_ISEL = ("-global-isel", "-global-isel-abort=1")


@dataclass(frozen=True)
class Findings:
    checks: tuple[Check, ...]
    #: Why the pass cannot be said to cause it. Empty if it does.
    doubts: tuple[str, ...]
    #: Flags with which the failure was seen to be gone, and what they do.
    workaround: tuple[str, ...]
    workaround_does: str


class CrossChecks:
    def __init__(
        self, pipeline: Pipeline, position: int, goal: Goal, experiments: Experiments
    ) -> None:
        self._pipeline = pipeline
        self._position = position
        self._goal = goal
        self._experiments = experiments
        self._step = pipeline.step(position)
        self._is_on_host = self._step.compilation.target == HOST

    def findings(self, crash: Check | None = None) -> Findings:
        """`crash` says where the compiler was when it crashed, if that is the failure."""
        skip = self._skip_pass()
        # `needed` must pass before the pass gets the blame. `others` must only not fail.
        needed, others = [skip], [*self._plain_build(), *self._ptxas()]
        if self._goal == "build":
            needed, others = [crash] if crash else [], [skip, *others]
        elif self._goal != "test":
            others.append(self._steady())
        else:
            if not self._step.run.is_in_back_end:
                needed = [self._other_back_end()]
                others += [skip, *self._good_optimiser()]
            needed += [self._sanitizers(), self._defined_behaviour()]
            # The test must have been seen to pass with some compiler that optimises.
            (others if self._pipeline.good_compiler else needed).append(self._other_compiler())
        checks = (*needed, *others)
        failed = [check.why for check in checks if check.outcome == "failed"]
        missed = [check.why for check in needed if check.outcome != "passed"]
        return Findings(checks, tuple(failed or missed), *self._workaround(skip))

    def _seen(self, position: int | None, *flags: str) -> Seen:
        return self._experiments.outcome(Variant(position, flags).point)

    def _switch(self) -> tuple[str, ...]:
        """The first that fixes the failure, or else the last that there is."""
        flags: tuple[str, ...] = ()
        for flags in switches.turning_off(self._pipeline, self._step):
            if self._seen(None, *flags) == "passes":
                break
        return flags

    def _skip_pass(self) -> Check:
        name, flags = self._step.run.name, self._switch()
        seen = self._seen(None, *flags) if flags else "unbuilt"
        if seen == "passes":
            return Check("skip-pass", "passed", f"With only {name} off, the failure is gone.")
        if seen == "fails":
            why = (
                f"With {name} off (`{shlex.join(flags)}`), the other passes bring the failure too."
            )
            return Check("skip-pass", "failed", why)
        return Check("skip-pass", "impossible", f"{name} could not be turned off on its own.")

    def _plain_build(self) -> list[Check]:
        """nvcc's option is undocumented, so it might do more than limit the passes."""
        if self._pipeline.driver != "nvcc":
            return []
        if self._seen(None) == "fails":
            return [Check("plain-build", "passed", "A build with no flags added fails alike.")]
        why = "A build with no flags added does not show the failure, so the flags bring it."
        return [Check("plain-build", "failed", why)]

    def _ptxas(self) -> list[Check]:
        if not self._pipeline.has_ptxas or self._goal not in ("test", "build"):
            return []
        if self._seen(None, *switches.ptxas_level(self._pipeline, 0)) == "passes":
            why = "The same PTX passes when ptxas does not optimise, so ptxas may be at fault."
            return [Check("ptxas", "failed", why)]
        return [Check("ptxas", "passed", "It does not pass when ptxas does not optimise either.")]

    def _steady(self) -> Check:
        start, found, end = self._pipeline.start, self._position, self._pipeline.length
        samples = _SAMPLES_WHEN_SLOW if self._pipeline.is_slow else _SAMPLES
        spread = {start + (end - start) * n // samples for n in range(1, samples)}
        near = {found + offset for offset in (-6, -3, 1, 3, 6)}
        tried = sorted(n for n in spread | near if start < n < end and n not in (found - 1, found))
        early = [n for n in tried if self._seen(n) == "fails" and n < found]
        late = [n for n in tried if self._seen(n) == "passes" and n > found]
        parts = [f"it also holds at {_listed([0] * bool(start) + early)}"] if early or start else []
        parts += [f"it does not hold at {_listed(late)}"] if late else []
        if not parts:
            why = f"Of {len(tried)} further limits tried, it holds at just those after {found}."
            return Check("steady", "passed", why)
        why = (
            f"The condition comes and goes with the limit: it begins at {found}, but "
            f"{', and '.join(parts)}. So this pass is one of several places where it begins."
        )
        return Check("steady", "failed", why)

    def _other_back_end(self) -> Check:
        name, agreeing = self._step.run.name, []
        for route, (before, after) in self._back_ends().items():
            if self._experiments.outcome(before.point) != "passes":
                continue
            seen = self._experiments.outcome(after.point)
            if seen in ("passes", "differs"):
                why = (
                    f"Through {route}, the IR after {name} does not show the failure, so the fault "
                    "is likely in the back end."
                )
                return Check("other-back-end", "failed", why)
            agreeing += [route] if seen == "fails" else []
            # Any but the good compiler's may have the same fault, so all of those are asked.
            if agreeing and after.back_end[:1] == (self._pipeline.good_compiler,):
                break
        if not agreeing:
            why = "No other back end could run the IR, so a fault in the back end is not ruled out."
            return Check("other-back-end", "impossible", why)
        routes = " and ".join(agreeing)
        why = f"Through {routes}, the IR before {name} passes and the IR after it fails."
        return Check("other-back-end", "passed", why)

    def _back_ends(self) -> dict[str, list[Variant]]:
        """For each, the builds that stop before and after the pass."""
        if not self._is_on_host:
            return {}
        pipeline, around = self._pipeline, (self._position - 1, self._position)
        compilers = (
            [] if pipeline.is_offloading else [*self._good_clang(), *pipeline.other_compilers]
        )
        routes: dict[str, list[Variant]] = {}
        for compiler in compilers:
            back_end = (compiler, "-O0", "-Xclang", "-disable-llvm-passes")
            variants = [Variant(position, back_end=back_end) for position in around]
            routes.setdefault(f"the back end of {Path(compiler).name}", variants)
        flags = tuple(word for each in _GLOBAL_ISEL for word in pipeline.llvm_option(HOST, each))
        return routes | {"GlobalISel": [Variant(position, flags) for position in around]}

    def _good_clang(self) -> list[str]:
        pipeline = self._pipeline
        is_other_clang = pipeline.good_version not in (None, pipeline.version)
        is_other_clang &= "clang" in (pipeline.good_version or "")
        return [pipeline.good_compiler] if pipeline.good_compiler and is_other_clang else []

    def _good_optimiser(self) -> list[Check]:
        """An earlier pass may have left a false promise in the IR, which this one only believed."""
        is_plain = self._is_on_host and not self._pipeline.is_offloading
        for compiler in self._good_clang() if is_plain else ():
            variant = Variant(self._position - 1, back_end=(compiler, "-O2"))
            seen = self._experiments.outcome(variant.point)
            if seen == "passes":
                why = "The IR before the pass also passes when the good compiler optimises it."
                return [Check("good-optimiser", "passed", why)]
            if seen == "fails":
                why = (
                    "The IR before the pass also fails when the good compiler optimises it, so the "
                    "fault may lie in an earlier pass or in the source."
                )
                return [Check("good-optimiser", "failed", why)]
        return []

    def _sanitizers(self) -> Check:
        side = ("-Xarch_host",) * self._pipeline.is_offloading
        ubsan = tuple(word for flag in _UBSAN for word in (*side, flag))
        ways = [(*side, "-fsanitize=address", *ubsan), ubsan]
        if library := self._pipeline.asan_library:
            # clang's own is packaged apart, and the link may be another compiler's.
            linking = ("-fno-sanitize-link-runtime", f"-Wl,{library},--allow-shlib-undefined")
            ways.insert(0, (*ways[0], *linking))
        for flags in ways if self._is_on_host else ():
            seen = self._seen(0, *flags)
            which = "UBSan" if flags == ubsan else "ASan and UBSan"
            if seen == "passes":
                unseen = " ASan could not be linked." * (flags == ubsan)
                return Check("sanitizers", "passed", f"The test passes under {which}.{unseen}")
            if seen != "unbuilt":
                why = (
                    f"With no pass run, the test fails under {which}, so the source has undefined "
                    "behaviour. Build with -fsanitize=address,undefined to see where."
                )
                return Check("sanitizers", "failed", why)
        why = "The code could not run under sanitizers, so undefined behaviour is not ruled out."
        return Check("sanitizers", "impossible", why)

    def _defined_behaviour(self) -> Check:
        every = [flag for flags in _LIBERTIES.values() for flag in flags]
        seen = self._seen(None, *every) if self._pipeline.driver == "clang" else "unbuilt"
        if seen == "unbuilt":
            why = "Aliasing faults and unset variables in the source are not ruled out."
            return Check("defined-behaviour", "impossible", why)
        if seen == "fails" and self._seen(0, *every) == "passes":
            why = f"It fails alike with `{shlex.join(every)}`."
            return Check("defined-behaviour", "passed", why)
        for fault, flags in _LIBERTIES.items():
            if self._seen(None, *flags) != "fails" or (
                seen == "fails" and self._seen(0, *flags) != "passes"
            ):
                why = f"`{shlex.join(flags)}` changes the outcome, as where the source {fault}."
                return Check("defined-behaviour", "failed", why)
        why = f"`{shlex.join(every)}` changes the outcome, so the source may be at fault."
        return Check("defined-behaviour", "failed", why)

    def _other_compiler(self) -> Check:
        """No sanitizer sees a false attribute or a missing `volatile`, but GCC trusts them too."""

        def seen_at(level: str) -> Seen:
            return self._experiments.outcome(Variant(None, back_end=(GCC, level)).point)

        can_divert = self._is_on_host and not self._pipeline.is_offloading
        seen = seen_at("-O3") if can_divert else "unbuilt"
        if seen == "passes":
            return Check("other-compiler", "passed", "The test passes when GCC optimises the code.")
        if seen != "unbuilt" and seen_at("-O0") == "passes":
            why = (
                "The test also fails when GCC optimises the code, so the source is likely at "
                "fault. Look for a race, a missing `volatile`, a false attribute or wrong `asm`."
            )
            return Check("other-compiler", "failed", why)
        why = "GCC could not run the code, so a fault that no sanitizer sees is not ruled out."
        return Check("other-compiler", "impossible", why)

    def _workaround(self, skip: Check) -> tuple[tuple[str, ...], str]:
        pipeline, step = self._pipeline, self._step
        if skip.outcome == "passed":
            return self._switch(), f"turns {step.run.name} off"
        if self._goal in ("test", "build"):
            flags = switches.ptxas_level(pipeline, 0)
            if pipeline.has_ptxas and self._seen(None, *flags) == "passes":
                return flags, "keeps ptxas from optimising"
            flags = switches.leaving_alone(pipeline, step)
            if flags and self._seen(None, *flags) == "passes":
                return flags, "gives that function `__attribute__((noinline, optnone))`"
        if len(pipeline.compilations) > 1:
            return (), ""
        return tuple(pipeline.flags(self._position - 1)), "stops optimising before that pass"


def _listed(limits: list[int]) -> str:
    return ", ".join(map(str, limits))
