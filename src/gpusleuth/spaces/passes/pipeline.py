"""All the passes of one build in a row, and the flags that stop after any one of them."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Literal, NamedTuple

from gpusleuth.records import Record
from gpusleuth.spaces.passes import assemblers
from gpusleuth.spaces.passes.listing import DEVICE_LINK, HOST, HOST_LINK, Compilation, PassRun
from gpusleuth.workspace.setup import Setup

Driver = Literal["clang", "nvcc"]

PLACEHOLDER = "{flags}"
NO_LIMIT = -1
#: A link has no use for the flags, which -Werror minds. And each crash would leave files behind.
_QUIET = ("-Qunused-arguments", "-fno-crash-diagnostics")


class Step(NamedTuple):
    compilation: Compilation
    #: As that compiler process counts.
    number: int
    run: PassRun


class Pipeline(Record, frozen=True, omit_defaults=True):
    """The `arguments` of the search. At position N, N passes run in all."""

    driver: Driver
    #: What the build needs besides its flags.
    base: Setup = Setup()
    version: str = ""
    compilations: tuple[Compilation, ...] = ()
    #: Whether one command compiles for several targets, so that a flag must say which it is for.
    is_offloading: bool = False
    has_ptxas: bool = False
    is_slow: bool = False
    #: The position of the good end.
    start: int = 0
    #: The compile command to show in the report, where the build command is not the user's.
    shown_command: str | None = None
    good_compiler: str | None = None
    good_version: str | None = None
    #: Other releases of clang, whose back ends give a second opinion.
    other_compilers: tuple[str, ...] = ()
    #: GCC's library for AddressSanitizer, which fits clang's code as well.
    asan_library: str | None = None

    @property
    def length(self) -> int:
        return sum(len(compilation.passes) for compilation in self.compilations)

    @property
    def usual_flags(self) -> tuple[str, ...]:
        return _QUIET if self.driver == "clang" else ()

    def step(self, position: int) -> Step:
        """The pass that runs at this position, and not at the one before."""
        for before, after in zip(self._limits(position - 1), self._limits(position), strict=True):
            if before[1] != after[1]:
                compilation, number = after
                return Step(compilation, number, compilation.passes[number - 1])
        raise IndexError(position)

    def flags(self, position: int, back_end: Sequence[str] = ()) -> list[str]:
        """With `back_end`, that command makes the objects from the IR of the host code."""
        limits = self._limits(position)
        on_host = [(each, limit) for each, limit in limits if each.target == HOST]
        flags = []
        if len(on_host) > 1:
            limits = [(each, limit) for each, limit in limits if each.target != HOST]
            flags = self._diverting(
                assemblers.with_limits(on_host, back_end), "-disable-llvm-passes"
            )
        elif back_end:
            flags = self._diverting(assemblers.with_back_end(back_end))
        for compilation, limit in limits:
            flags += self.llvm_option(compilation.target, f"-opt-bisect-limit={limit}")
        return flags

    def flags_for_gcc(self, gcc: Sequence[str]) -> list[str]:
        """That command compiles the host code in clang's place."""
        on_host = [each for each in self.compilations if each.target == HOST]
        return self._diverting(assemblers.with_gcc(on_host, gcc), "-disable-llvm-passes")

    def llvm_option(self, target: str, option: str) -> list[str]:
        if self.driver == "nvcc":
            return ["-Xcicc", "--Xopt", "-Xcicc", option]
        if target == HOST_LINK:
            # ThinLTO's threads would share one counter, in no fixed order.
            return [f"-Wl,-plugin-opt=jobs=1,-plugin-opt={option}"]
        if target == DEVICE_LINK:
            return ["-Xoffload-linker", f"-plugin-opt={option}"]
        if not self.is_offloading:
            return ["-mllvm", option]
        return [self._selector(target), f"-mllvm={option}"]

    def _selector(self, target: str) -> str:
        devices = {each.target for each in self.compilations} - {HOST, HOST_LINK, DEVICE_LINK}
        return "-Xarch_device" if devices == {target} else f"-Xarch_{target}"

    def _limits(self, position: int) -> list[tuple[Compilation, int]]:
        """The compilations take turns, so that none is left unoptimised while another is done."""
        counts = [len(compilation.passes) for compilation in self.compilations]

        def position_after(rounds: int) -> int:
            return sum(min(rounds, count) for count in counts)

        rounds = bisect_right(range(max(counts) + 1), position, key=position_after) - 1
        unfinished = [index for index, count in enumerate(counts) if count > rounds]
        ahead = unfinished[: position - position_after(rounds)]
        return [
            (compilation, min(rounds, counts[index]) + (index in ahead))
            for index, compilation in enumerate(self.compilations)
        ]

    def _diverting(self, script: str, *cc1_options: str) -> list[str]:
        """clang hands what it takes for assembly, and is IR, to this script."""
        folder = assemblers.written(script, assemblers.folder_for(self.compilations))
        flags = ["-fno-integrated-as", f"-B{folder}"]
        for option in ("-emit-llvm", *cc1_options):
            flags += ["-Xclang", option]
        return flags
