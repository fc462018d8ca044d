"""How long the HTML report of a large diff takes to open and to sort in Chromium."""

import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path

import harness
from harness import Figure
from msgspec.structs import replace
from playwright.sync_api import Browser, sync_playwright

from gpusleuth import tools
from gpusleuth.diff.files import diff_files
from gpusleuth.diff.result import DiffResult
from gpusleuth.report.diff import describe
from gpusleuth.report.html.page import render
from gpusleuth.units import duration, size

KERNELS = 1000
REPEATS = 5
TARGET_SECONDS = 2

KERNEL = """
__global__ void stencil_{number}(const float* in, float* out, int stride) {{
  float sum = 0;
#pragma unroll
  for (int i = 0; i < {taps}; ++i) sum += in[threadIdx.x + i * stride] * (i + {number}.5f);
  out[threadIdx.x] = sum;
}}
"""
#: Resolves once the frame after the next has begun, so the next has been laid out and painted.
PAINTED = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def large_diff(scratch: Path) -> DiffResult:
    for side, taps in (("before", 2), ("after", 4)):
        source = scratch / f"{side}.cu"
        source.write_text(
            "".join(KERNEL.format(number=n, taps=taps + n % 5) for n in range(KERNELS))
        )
        nvcc = [tools.require("nvcc"), "-cubin", "-arch=sm_90", source]
        subprocess.run(nvcc, cwd=scratch, check=True)
    return diff_files(scratch / "before.cubin", scratch / "after.cubin", top=50)


def open_and_sort(browser: Browser, report: Path) -> tuple[float, float]:
    with browser.new_page() as page:
        started = time.perf_counter()
        page.goto(report.as_uri(), timeout=0)
        page.evaluate(PAINTED)
        opened = time.perf_counter()
        page.evaluate(f"document.querySelector('th.figure')?.click(), {PAINTED}")
        return opened - started, time.perf_counter() - opened


def medians(browser: Browser, report: Path) -> list[float]:
    timings = [open_and_sort(browser, report) for _ in range(REPEATS)]
    return [statistics.median(column) for column in zip(*timings, strict=True)]


def figures_for(result: DiffResult, browser: Browser, report: Path, empty: float) -> list[Figure]:
    started = time.process_time()
    report.write_text(render(describe(result), result), encoding="utf-8")
    writing = f"{duration(time.process_time() - started)}, {size(report.stat().st_size)}"
    opening, sorting = medians(browser, report)
    kernels = f"{len(result.kernels):,} kernels"
    target = (f"under {TARGET_SECONDS} s", opening < TARGET_SECONDS)
    return [
        Figure(
            f"Open, {kernels}",
            duration(opening),
            f"{duration(empty)} (an empty page)",
            *(target if len(result.kernels) == KERNELS else ()),
        ),
        Figure(f"Sort by a column, {kernels}", duration(sorting)),
        Figure(f"Write (CPU time, size), {kernels}", writing),
    ]


def section(scratch: Path) -> str:
    result = large_diff(scratch)
    report = scratch / "report.html"
    report.write_text("<!doctype html>")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            chromium_sandbox=os.geteuid() != 0,
            args=["--disable-gpu", "--disable-quic"],
        )
        empty, _ = medians(browser, report)
        rows = figures_for(result, browser, report, empty)
        rows += figures_for(replace(result, kernels=result.kernels * 10), browser, report, empty)
    return (
        "## HTML reports\n\n"
        f"The report of `diff --top 50` for two cubins of {KERNELS:,} kernels, all changed, and "
        "with each kernel listed ten times. Opening runs from the request to the first paint "
        f"after loading, in a new tab of headless Chromium; each time is the median of {REPEATS}."
        f"\n\n{harness.figures(rows)}"
    )


if __name__ == "__main__":
    harness.main(section)
