"""The hazards. Each is a function that changes a history, and they apply in the order written.

To add one, write its function. A failure that must not count as the regression is a
`history.stretch` with the verdict `other`, and a line on the `run` hook: see `unrelated_failure`.
"""

import random
from collections.abc import Callable

from hazards import outputs
from hazards.model import GOOD, OLD_BRANCH, OTHER_FUNCTION, ROOT, History, Unfit, draw_shape

Hazard = Callable[[History], None]
HAZARDS: dict[str, Hazard] = {}
WEIGHTS: dict[str, float] = {}


def hazard(weight: float = 1) -> Callable[[Hazard], Hazard]:
    def register(function: Hazard) -> Hazard:
        name = function.__name__.replace("_", "-")
        HAZARDS[name], WEIGHTS[name] = function, weight
        return function

    return register


# What is sought, and where the culprit is.


@hazard()
def metric_drift(history: History) -> None:
    """The machine warms up, at once or by degrees, by more than the regression costs."""
    history.is_metric = True
    start, ramp = history.chance.randint(10, 70), history.chance.choice([1, 60])
    heat = f"now < {start} ? 0 : now > {start + ramp} ? 30 : (now - {start}) * 30 / {ramp}"
    history.hooks["while-testing"].append(f"delay=$((delay + ({heat})))")


@hazard()
def shallow_clone(history: History) -> None:
    """The clone cuts a merged branch short. Now and then the culprit is behind the cut."""
    if OLD_BRANCH not in history.reachable():
        raise Unfit
    history.is_shallow = True
    if history.chance.random() < 0.1:
        history.culprit = OLD_BRANCH


@hazard()
def fault_in_merge(history: History) -> None:
    """A conflict was resolved wrongly, so both parents pass."""
    history.culprit = history.pick(history.merges())


@hazard()
def two_culprits(history: History) -> None:
    if history.culprit == OLD_BRANCH:
        raise Unfit
    later = [number for number in history.innocent() if number > history.culprit]
    history.second_culprit = history.pick(later)
    history.commits[history.second_culprit].changes["src/offset.sh"] = "offset=1\n"


@hazard()
def leftover_object(history: History) -> None:
    """The culprit adds a source, whose object is still linked after a checkout removes it."""
    history.fault = {"src/tuned.sh": "scale=1\n"}
    history.hooks["rules"].append("clean() { :; }")


@hazard()
def culprit_rewritten(history: History) -> None:
    """A later commit reformats the faulty line, so that the culprit does not revert."""
    later = history.since(history.culprit)
    commit = history.commits[history.pick([n for n in history.innocent() if n in later])]
    commit.changes.update(dict.fromkeys(history.fault, 'scale="1"\n'))


@hazard()
def failed_benchmark_runs(history: History) -> None:
    history.is_metric = True
    history.stretch({"src/launch.sh": "launch=fails\n"}, "other", history.innocent(), 8)
    history.hooks["run"].append(
        'if [ "$launch" = fails ]; then\n'
        '    echo "error: invalid configuration argument"; echo "time: 0.01 ms"; exit 1\nfi'
    )


@hazard()
def full_disk_words(history: History) -> None:
    if history.is_metric:
        raise Unfit
    history.message = "shmget: No space left on device"
    if history.chance.random() < 0.5:
        history.options += ["--expect", "shmget: No space left"]


# Other things that happened in the history.


@hazard()
def mended_fault(history: History) -> None:
    history.stretch({"src/padding.sh": "padding=1\n"}, "bad", history.before_culprit(), 40)


@hazard()
def reverted_fault(history: History) -> None:
    """The early fault is another one, or the very change that the culprit lands again."""
    fault = history.chance.choice([history.fault, {"src/unroll.sh": "padding=1\n"}])
    first, mend = history.stretch(fault, "bad", history.before_culprit(), 40)
    history.commits[mend].subject = f'Revert "{history.commits[first].subject}"'
    history.commits[mend].reverts = first


@hazard()
def unrelated_failure(history: History) -> None:
    history.stretch({"src/licence.sh": "licence=missing\n"}, "other", history.innocent(), 8)
    history.hooks["run"].append(
        'if [ "$licence" = missing ]; then echo "fatal: cannot read the licence file"; exit 1; fi'
    )


def print_as(history: History, choices: list[outputs.Output]) -> None:
    if history.is_metric or history.output is not outputs.PLAIN:
        raise Unfit
    history.output = history.chance.choice(choices)


@hazard(weight=1.5)
def skipped_stretch(history: History) -> None:
    """The failing test was skipped for a while, so the commit that enables it looks guilty."""
    print_as(history, outputs.SKIPPING)
    later = history.since(history.culprit)
    history.stretch(
        {"skip-sum": "\n"}, "skipped", [n for n in history.innocent() if n in later], 12
    )


@hazard(weight=1.5)
def look_alike_crash(history: History) -> None:
    """An earlier crash, since mended, differs only in its last words or in its stack."""
    print_as(history, outputs.ABORTING + outputs.WITH_STACK)
    if history.output in outputs.WITH_STACK:
        difference = f"other_function={OTHER_FUNCTION}"
    elif "--expect" in history.options or history.chance.random() < 0.5:
        difference = 'other_message="error: the table is not sorted"'
    else:
        history.message, difference = "the pool is exhausted", 'other_message="table unsorted"'
    history.stretch({"src/table.sh": difference + "\n"}, "other", history.before_culprit(), 12)


@hazard(weight=0.15)
def slow_commit(history: History) -> None:
    """The culprit's parent passes, but only after the shortest time-out."""
    parent = history.commits[history.culprit].parents[0]
    is_run_often = history.is_metric or "flaky" in history.background
    if is_run_often or parent not in history.innocent():
        raise Unfit
    if history.since(parent) - history.since(history.culprit) != {parent}:
        raise Unfit
    history.commits[parent].changes["exhaustive"] = "yes\n"
    history.commits[history.culprit].changes["exhaustive"] = None
    history.hooks["run"].append("if [ -e exhaustive ]; then sleep 10.5; fi")


@hazard()
def shuffled_dates(history: History) -> None:
    """Imported patches keep their dates, so a commit may be older than its parent."""
    for commit in history.commits[GOOD + 1 :]:
        commit.seconds = history.commits[GOOD].seconds + history.chance.randint(1, 10**7)


# How the test finds the library. A project has one way.

PACKAGE = """\
import os
KERNEL = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + "/out/kernel.sh"
"""
CONFIG_PROGRAM = '#!/bin/sh\nprogram=$(readlink -f "$0")\necho "${program%/bin/*}/out/kernel.sh"\n'
LINK_PACKAGE = (
    "python -c 'import os, sysconfig; "
    'print(os.path.abspath("python"), file=open(sysconfig.get_path("purelib") + "/ops.pth", "w"))\''
)
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "editable"\nbackend-path = ["tools"]\n'
BACKEND = """\
import os, zipfile
def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    wheel = "ops-0-py3-none-any.whl"
    with zipfile.ZipFile(f"{wheel_directory}/{wheel}", "w") as archive:
        archive.writestr("ops.pth", os.getcwd() + "/python\\n")
        about = "ops-0.dist-info"
        archive.writestr(f"{about}/METADATA", "Metadata-Version: 2.1\\nName: ops\\nVersion: 0\\n")
        archive.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        archive.writestr(f"{about}/RECORD", "")
    return wheel
"""


def locate(history: History, kernel: str) -> None:
    if history.hooks["locate"]:
        raise Unfit
    history.hooks["locate"].append(f'kernel="{kernel}"')


def locate_by_import(history: History) -> None:
    history.has_python = True
    history.commits[ROOT].changes["python/ops.py"] = PACKAGE
    locate(history, "$(python -c 'import ops; print(ops.KERNEL)')")


def locate_by_program(history: History) -> None:
    history.commits[ROOT].changes["bin/ops-config"] = CONFIG_PROGRAM
    locate(history, "$(ops-config)")


def use_checkout(history: History) -> None:
    """The checkout's build fails every test, unless the check came in later: that takes blame."""
    history.was_built = True
    if history.is_metric or history.chance.random() < 0.4:
        return
    added = history.pick(history.before_culprit())
    history.commits[added].changes["expected-sums"] = "3\n"
    history.unchecked = set(history.reachable()) - history.since(added)
    if history.unchecked & history.culprits:
        raise Unfit
    history.hooks["run"].append("if [ ! -e expected-sums ]; then faults=0; fi")


@hazard()
def shared_install(history: History) -> None:
    locate(history, "@ROOT@/prefix/lib/kernel.sh")
    history.hooks["install"].append('install -D out/kernel.sh "@ROOT@/prefix/lib/kernel.sh"')


@hazard()
def editable_build(history: History) -> None:
    locate_by_import(history)
    history.hooks["install"].append(LINK_PACKAGE)


@hazard(weight=0.15)
def pip_build(history: History) -> None:
    locate_by_import(history)
    history.has_pip = True
    history.commits[ROOT].changes |= {"pyproject.toml": PYPROJECT, "tools/editable.py": BACKEND}
    history.variables |= {"PIP_NO_INDEX": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    history.hooks["install"].append("pip install -q --no-build-isolation --no-deps -e .")


@hazard(weight=0.7)
def checkout_installed(history: History) -> None:
    locate_by_import(history)
    use_checkout(history)
    history.habits.append(LINK_PACKAGE)


@hazard(weight=0.7)
def checkout_on_pythonpath(history: History) -> None:
    locate_by_import(history)
    use_checkout(history)
    history.variables["PYTHONPATH"] = "@CHECKOUT@/python"


@hazard(weight=0.7)
def checkout_on_path(history: History) -> None:
    locate_by_program(history)
    use_checkout(history)
    history.path.append("@CHECKOUT@/bin")


@hazard(weight=0.5)
def checkout_in_variable(history: History) -> None:
    locate(history, "$OPS_HOME/out/kernel.sh")
    use_checkout(history)
    history.variables["OPS_HOME"] = "@CHECKOUT@"


@hazard(weight=0.3)
def checkout_linked_from_bin(history: History) -> None:
    locate_by_program(history)
    use_checkout(history)
    history.path.append("@ROOT@/home/bin")
    history.habits.append('mkdir "$HOME/bin"; ln -s "$PWD/bin/ops-config" "$HOME/bin"')


# What outlives a build.


def cache_kernel(history: History, folder: str) -> None:
    """The test compiles the kernel on first use, under a key that leaves out its text."""
    key = history.chance.choice(["$version", '$(echo "$PWD" | cksum | tr " " -)'])
    history.hooks["cache"].append(
        f'cache="{folder}"\nkey={key}\n'
        'if [ ! -e "$cache/$key" ]; then mkdir -p "$cache"; cp "$kernel" "$cache/$key"; fi\n'
        "kernel=$cache/$key"
    )


@hazard()
def xdg_cache(history: History) -> None:
    cache_kernel(history, "${XDG_CACHE_HOME:-$HOME/.cache}/ops")
    if history.chance.random() < 0.5:
        history.variables["XDG_CACHE_HOME"] = "@ROOT@/home/caches"


@hazard()
def library_cache(history: History) -> None:
    defaults = {
        "TRITON_CACHE_DIR": ".triton/cache",
        "TORCH_EXTENSIONS_DIR": ".cache/torch_extensions",
        "CUDA_CACHE_PATH": ".nv/ComputeCache",
        "CUPY_CACHE_DIR": ".cupy/kernel_cache",
        "MIOPEN_CUSTOM_CACHE_DIR": ".cache/miopen",
    }
    variable = history.chance.choice(list(defaults))
    cache_kernel(history, f"${{{variable}:-$HOME/{defaults[variable]}}}")
    if history.chance.random() < 0.5:
        history.variables[variable] = "@ROOT@/home/kernels"


@hazard()
def home_cache(history: History) -> None:
    cache_kernel(history, "$HOME/.ops/kernels")


@hazard()
def temp_cache(history: History) -> None:
    cache_kernel(history, history.chance.choice(["$TMPDIR/ops", "@ROOT@/var-tmp/ops"]))


@hazard()
def stale_objects(history: History) -> None:
    """The rule for an object names the version file and forgets the source."""
    history.hooks["rules"].append(
        'clean() { :; }\noutdated() { ! cmp -s VERSION "$1.version" && cp VERSION "$1.version"; }'
    )


@hazard()
def false_compiler_cache_hit(history: History) -> None:
    history.hooks["rules"].append("""\
compile() {
    if [ -n "$CCACHE_DISABLE" ]; then cp "$1" "$2"; return; fi
    entry=${CCACHE_DIR:-$HOME/.ccache}/$version-${1#src/}
    if [ -n "$CCACHE_RECACHE" ] || [ ! -e "$entry" ]; then install -D "$1" "$entry"; fi
    cp "$entry" "$2"
}""")


@hazard()
def poisoned_build_folder(history: History) -> None:
    """A faulty run saves tuning results in the build folder, and later runs there load them."""
    history.hooks["run"].append(
        "if [ $faults != 0 ]; then : > out/tuning; elif [ -e out/tuning ]; then faults=1; fi"
    )


@hazard()
def build_edits_tracked_file(history: History) -> None:
    history.commits[ROOT].changes["generated.h"] = "// Not generated yet.\n"
    for number in history.chance.sample(history.innocent(), 3):
        history.commits[number].changes["generated.h"] = f"// Generated at change {number}.\n"
    history.hooks["install"].append('echo "// Generated for version $version." > generated.h')


# The machine.


def during_spell(history: History, hook: str, action: str) -> None:
    start = history.chance.randint(12, 60)
    end = start + history.chance.randint(5, 16)
    history.hooks[hook].append(f"if [ $now -ge {start} ] && [ $now -lt {end} ]; then {action}; fi")


@hazard()
def spell_with_same_message(history: History) -> None:
    during_spell(history, "while-testing", "faults=$((faults + 1))")


@hazard()
def spell_with_other_message(history: History) -> None:
    action = 'echo "CUDA error: all CUDA-capable devices are busy or unavailable"; exit 1'
    during_spell(history, "while-testing", action)


@hazard()
def spell_of_failed_downloads(history: History) -> None:
    action = 'echo "error: cannot download a dependency: connection reset"; exit 1'
    during_spell(history, "while-building", action)


# The user's checkout.


@hazard(weight=0.5)
def uncommitted_work(history: History) -> None:
    history.habits.append("echo 'A thought.' >> README; echo 'An idea.' > ideas.txt")


@hazard(weight=0.5)
def personal_git_config(history: History) -> None:
    for setting in ["color.ui always", "diff.noprefix true", "diff.context 0", "log.decorate full"]:
        history.habits.append(f"git config --global {setting}")


@hazard(weight=0.5)
def failing_checkout_hook(history: History) -> None:
    """As Git LFS leaves behind when it is uninstalled."""
    history.habits.append(
        "printf '#!/bin/sh\\necho git-lfs was not found >&2; exit 2\\n' > .git/hooks/post-checkout"
        "; chmod +x .git/hooks/post-checkout"
    )


@hazard(weight=0.5)
def space_in_path(history: History) -> None:
    history.checkout = "my project"


def compose(chance: random.Random, names: list[str]) -> History:
    history = History(chance, [name for name in HAZARDS if name in names])
    draw_shape(history)
    history.was_built = history.was_tested = chance.random() < 0.5
    if chance.random() < 0.25:
        history.background.append("flaky")
        percent = chance.choice([50, 70, 90])
        history.hooks["while-testing"].append(f"if [ $draw -ge {percent} ]; then faults=0; fi")
    for name in history.hazards:
        HAZARDS[name](history)
    # Every metric is noisy; a slowdown that comes and goes is another matter.
    if history.is_metric and "flaky" in history.background:
        raise Unfit
    if chance.random() < 0.3:
        history.background.append("unbuildable")
        history.stretch({"src/draft.c": "tile t;\n"}, "unbuildable", history.innocent(), 8)
    for number in chance.sample(history.innocent(), chance.randint(1, 3)):
        history.commits[number].changes["VERSION"] = f"{number}\n"
    return history


def generate(seed: int, names: list[str] | None = None) -> History:
    """A history with the hazards named, or else with one to three at random."""
    chance = random.Random(seed)
    count = chance.randint(1, 3)
    for _ in range(20):
        drawn = names or chance.choices(list(WEIGHTS), list(WEIGHTS.values()), k=count)
        for _ in range(100):
            try:
                return compose(chance, drawn)
            except Unfit:
                continue
    raise ValueError(f"These hazards do not fit in one history: {names}")
