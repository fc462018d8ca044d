"""`gpusleuth diff` beside the disassembler of both sides and a plain diff."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import harness
from harness import Figure

from gpusleuth import tools

TEMPLATES = """
template <int N> __global__ void blend(float* out, const float* in, int n) {
  float sum = N;
#pragma unroll UNROLL
  for (int i = threadIdx.x; i < n; i += blockDim.x)
    sum = fmaf(in[i], sum, N % 500 == 250 ? BIAS : N * 0.5f) + in[i + N];
  out[threadIdx.x] = sum;
}
"""
SHORT, LONG = 8, 64
MOST_MEGABYTES = 500


def wheel(name, package, version, file):
    folder = harness.CACHE / f"{name}-{version}"
    library = folder / "nvidia" / file
    if not library.exists():
        pip = [sys.executable, "-m", "pip"] if not tools.find("uv") else ["uv", "pip"]
        install = ["install", "-q", "--no-deps", "--target", folder, f"{package}=={version}"]
        subprocess.run([*pip, *install], check=True)
    return library


def curand(version):
    return wheel("curand", "nvidia-curand", version, "cu13/lib/libcurand.so.10")


def rocrand():
    folder = harness.CACHE / "rocrand"
    if not list(folder.rglob("librocrand.so.1.*")):
        folder.mkdir(parents=True, exist_ok=True)
        fetch = "apt-get -qq download librocrand1 && dpkg-deb -x librocrand1*.deb ."
        subprocess.run(fetch, shell=True, cwd=folder, check=True)
    return next(folder.rglob("librocrand.so.1.*"))


def templates(bias, unroll=SHORT, first=0):
    """500 kernels. Files that start at another `first` share no kernel and no constant."""
    built = harness.CACHE / f"templates-{bias}-{unroll}-{first}.cubin"
    if not built.exists():
        built.parent.mkdir(parents=True, exist_ok=True)
        instances = (
            f"template __global__ void blend<{n}>(float*, const float*, int);"
            for n in range(first, first + 500)
        )
        source = built.with_suffix(".cu")
        source.write_text(f"constexpr int UNROLL = {unroll};" + TEMPLATES + "\n".join(instances))
        flags = ["-cubin", "-arch=sm_90", f"-DBIAS={bias}.f"]
        subprocess.run([tools.require("nvcc"), *flags, source, "-o", built], check=True)
    return built


def start_seconds(scratch):
    """What any comparison pays that has to look at one changed kernel."""
    source, built = scratch / "empty.cu", scratch / "empty.cubin"
    source.write_text("__global__ void empty() {}")
    subprocess.run(
        [tools.require("nvcc"), "-cubin", "-arch=sm_90", source, "-o", built], check=True
    )
    return harness.measure([tools.require("nvdisasm"), "--no-dataflow", built]).cpu_seconds


class Runner:
    def __init__(self, scratch):
        self._scratch = scratch
        # An installed package has its bytecode compiled already.
        self._env = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(scratch / "pyc")}
        self._dumped = {}

    def ours(self, before, after, *options):
        argv = [*harness.GPUSLEUTH, "diff", before, after, "--json", *options]
        measured = harness.measure(argv, env=self._env)
        result = json.loads(measured.stdout)
        differing = sum(k["status"] not in ("identical", "noise") for k in result["kernels"])
        told = f"{differing:,} of {len(result['kernels']):,} functions differ"
        return measured, f"{measured.cpu_seconds:.2f} s, {measured.peak_megabytes:.0f} MB ({told})"

    def baseline_seconds(self, *sides):
        """A file that is in two comparisons is dumped once, and its time counted in both."""
        for side in set(sides) - set(self._dumped):
            dump = self._scratch / f"{len(self._dumped)}.sass"
            command = shlex.join(
                map(str, [tools.require("cuobjdump"), "-sass", "-arch", "sm_90", side])
            )
            measured = harness.measure(["sh", "-c", f"{command} > {shlex.quote(str(dump))}"])
            assert measured.status == 0
            self._dumped[side] = dump, measured.cpu_seconds
        dumps = (self._dumped[side][0] for side in sides)
        compared = harness.measure(["sh", "-c", 'diff "$0" "$1" > /dev/null', *dumps])
        assert compared.status in (0, 1)
        return compared.cpu_seconds + sum(self._dumped[side][1] for side in sides)

    def against_baseline(self, what, before, after, factor):
        measured, told = self.ours(before, after, "--arch", "sm_90")
        baseline = self.baseline_seconds(before, after)
        ratio = baseline / measured.cpu_seconds
        met = ratio >= factor and measured.peak_megabytes < MOST_MEGABYTES
        target = f"{factor}x, under {MOST_MEGABYTES} MB"
        return Figure(what, f"{ratio:.1f}x: {told}", f"{baseline:.1f} s", target, met)


def section(scratch: Path) -> str:
    old, twin, new, newest = map(curand, ("10.4.3.29", "10.4.4.49", "10.4.4.72", "10.4.5.76"))
    runner = Runner(scratch)
    runner.ours(templates(1), templates(2))
    rows = [
        runner.against_baseline("cuRAND 10.4.4.49 to 10.4.4.72", twin, new, 25),
        runner.against_baseline("cuRAND 10.4.3.29 to 10.4.4.72", old, new, 3),
        *(
            runner.against_baseline(
                f"500 template kernels, one changed, their loop unrolled {unroll} times",
                templates(1, unroll),
                templates(2, unroll),
                6,
            )
            for unroll in (SHORT, LONG)
        ),
        Figure("One start of nvdisasm, on an empty kernel", f"{start_seconds(scratch):.2f} s"),
        Figure("cuRAND 10.4.4.72 to 10.4.5.76", runner.ours(new, newest, "--arch", "sm_90")[1]),
        Figure("cuRAND 10.4.4.49 to 10.4.4.72, every architecture", runner.ours(twin, new)[1]),
        Figure(
            "Debian's librocrand1 against itself, every architecture",
            runner.ours(rocrand(), rocrand())[1],
        ),
    ]
    return (
        "## diff: speed\n\n"
        "CPU time of the command with its children, and the peak memory of its largest process, at "
        "sm_90 unless stated. The baseline is `cuobjdump -sass -arch sm_90` of both sides and "
        "`diff`, in the same run. The cuRAND releases are the nvidia-curand wheels. Skipping "
        "equal cubins would not help the baseline, since these releases have none. A changed "
        "kernel needs one start of nvdisasm, which limits the gain on a small file.\n\n"
        + harness.figures(rows)
    )


if __name__ == "__main__":
    harness.main(section)
