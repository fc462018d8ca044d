"""The flags that turn one pass off, for releases of clang that cannot skip a pass by its name."""

import re

from gpusleuth.spaces.passes.listing import HOST, HOST_LINK
from gpusleuth.spaces.passes.pipeline import Pipeline, Step

#: The first release with `-opt-disable`.
_SKIPS_BY_NAME = 22

_DRIVER_FLAGS = {
    "LoopVectorizePass": "-fno-vectorize",
    "SLPVectorizerPass": "-fno-slp-vectorize",
    "LoopUnrollPass": "-fno-unroll-loops",
    "LoopFullUnrollPass": "-fno-unroll-loops",
    "InlinerPass": "-fno-inline",
    "TailCallElimPass": "-fno-optimize-sibling-calls",
}
_LLVM_OPTIONS = {
    "ConstraintEliminationPass": "-enable-constraint-elimination=false",
    "LoopVectorizePass": "-force-vector-width=1 -force-vector-interleave=1",
    "SLPVectorizerPass": "-vectorize-slp=false",
    "VectorCombinePass": "-disable-vector-combine",
    "LoopIdiomRecognizePass": "-disable-loop-idiom-all",
    "LoopRotatePass": "-rotation-max-header-size=0",
    "CodeGen Prepare": "-disable-cgp",
    "Constant Hoisting": "-disable-constant-hoisting",
    "Loop Strength Reduction": "-disable-lsr",
    "Merge contiguous icmps into a memcmp": "-disable-mergeicmps",
    "Early Tail Duplication": "-disable-early-taildup",
    "Tail Duplication": "-disable-tail-duplicate",
    "Early If-Conversion": "-disable-early-ifcvt",
    "Remove dead machine instructions": "-disable-machine-dce",
    "Early Machine Loop Invariant Code Motion": "-disable-machine-licm",
    "Machine Loop Invariant Code Motion": "-disable-postra-machine-licm",
    "Machine Common Subexpression Elimination": "-disable-machine-cse",
    "Machine code sinking": "-disable-machine-sink",
    "PostRA Machine Sink": "-disable-postra-machine-sink",
    "Peephole Optimizations": "-disable-peephole",
    "Machine Instruction Scheduler": "-enable-misched=false",
    "PostRA Machine Instruction Scheduler": "-enable-post-misched=false",
    "Post RA top-down list latency scheduler": "-disable-post-ra",
    "Stack Slot Coloring": "-disable-ssc",
    "Machine Copy Propagation Pass": "-disable-copyprop",
    "Machine Late Instructions Cleanup Pass": "-disable-machine-late-cleanup",
    "Shrink Wrapping analysis": "-enable-shrink-wrap=false",
    "Control Flow Optimizer": "-disable-branch-fold",
    "Branch Probability Basic Block Placement": "-disable-block-placement",
    "X86 cmov Conversion": "-x86-cmov-converter=false",
    "X86 LEA Optimize": "-disable-x86-lea-opt",
    "X86 Optimize Call Frame": "-no-x86-call-frame-opt",
    "GPU Load and Store Vectorizer": "-amdgpu-load-store-vectorizer=false",
    "SI Peephole SDWA": "-amdgpu-sdwa-peephole=false",
    "GCN DPP Combine": "-amdgpu-dpp-combine=false",
}


def turning_off(pipeline: Pipeline, step: Step) -> list[tuple[str, ...]]:
    """The plainest first. A later `-O2` overrides some of the driver's flags."""
    name, target = step.run.name, step.compilation.target
    if pipeline.driver == "nvcc":
        return []
    found: list[tuple[str, ...]] = [(_DRIVER_FLAGS[name],)] if name in _DRIVER_FLAGS else []
    release = re.search(r"clang version (\d+)", pipeline.version)
    options = _LLVM_OPTIONS.get(name, "").split()
    if release and int(release[1]) >= _SKIPS_BY_NAME and " " not in name and not options:
        options = [f"-opt-disable={name}"]
    # With LTO, most passes run once in the compiler and again in the linker.
    targets = [HOST, HOST_LINK] if target in (HOST, HOST_LINK) else [target]
    targets = [t for t in targets if any(each.target == t for each in pipeline.compilations)]
    if options:
        spelt = (pipeline.llvm_option(t, option) for t in targets for option in options)
        found.append(tuple(word for words in spelt for word in words))
    return found


def leaving_alone(pipeline: Pipeline, step: Step) -> tuple[str, ...]:
    """The flags that give the function `__attribute__((noinline, optnone))`."""
    function, flags = step.run.function, []
    if pipeline.driver == "clang" and function and "," not in function:
        for attribute in ("noinline", "optnone"):
            option = f"-force-attribute={function}:{attribute}"
            flags += pipeline.llvm_option(step.compilation.target, option)
    return tuple(flags)


def ptxas_level(pipeline: Pipeline, level: int) -> tuple[str, ...]:
    return ("-Xptxas" if pipeline.driver == "nvcc" else "-Xcuda-ptxas", f"-O{level}")
