"""What a history's test prints, in the shape that real runners and crashes give it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Output:
    """Shell lines for a pass, for a failure with `$message` in `$function`, and for a skip."""

    passes: str
    fails: str
    skips: str = ""


def say(*lines: str) -> str:
    return "printf '%s\\n' " + " ".join(f'"{line}"' for line in lines)


def _gtest(*body: str, passed: int) -> str:
    return say(
        "[==========] Running 2 tests from 1 test suite.",
        "[ RUN      ] Ops.Load",
        "[       OK ] Ops.Load (0 ms)",
        "[ RUN      ] Ops.Sum",
        *body,
        "[==========] 2 tests from 1 test suite ran. (0 ms total)",
        f"[  PASSED  ] {passed} tests.",
    )


def _unittest(*body: str, verdict: str) -> str:
    return say(*body, "-" * 70, "Ran 2 tests in 0.001s", "", verdict)


def _traceback(raised: str) -> list[str]:
    return [
        "Traceback (most recent call last):",
        r"  File \"$PWD/test_ops.py\", line $version, in test_sum",
        r"  File \"$PWD/ops.py\", line $version, in $function",
        f"{raised}: $message",
    ]


def _catch2(*body: str) -> str:
    heading = ["-" * 79, "Unit_sum", "-" * 79, "sum.cpp:$version", "." * 79, ""]
    totals = ["", "=" * 79, "test cases: 2 | 1 passed | 1 failed"]
    return say(*heading, "sum.cpp:$version: FAILED:", *body, *totals)


_CATCH2_PASSES = say("=" * 79, "All tests passed (2 assertions in 2 test cases)")
_ABORT = "; kill -ABRT $$"

PLAIN = Output(say("sums agree"), say("$message") + "; exit 1")

#: The second test is the one that fails, or is skipped.
SKIPPING = [
    Output(
        _gtest("[       OK ] Ops.Sum (0 ms)", passed=2),
        _gtest("sum.cpp:9: Failure", "$message", "[  FAILED  ] Ops.Sum (0 ms)", passed=1)
        + "; exit 1",
        _gtest("[  SKIPPED ] Ops.Sum (0 ms)", passed=1),
    ),
    Output(
        _unittest("..", verdict="OK"),
        _unittest(
            ".F",
            "=" * 70,
            "FAIL: test_sum (test_ops.Ops.test_sum)",
            "-" * 70,
            *_traceback("AssertionError"),
            verdict="FAILED (failures=1)",
        )
        + "; exit 1",
        _unittest(".s", verdict="OK (skipped=1)"),
    ),
    Output(
        _CATCH2_PASSES,
        _catch2("  $message") + "; exit 1",
        f"echo HIP_SKIP_THIS_TEST; {_CATCH2_PASSES}",
    ),
]

#: Crashes that differ only in `$message`.
ABORTING = [
    Output(PLAIN.passes, say("$message") + _ABORT),
    Output(
        _CATCH2_PASSES,
        say("$message")
        + "; "
        + _catch2("due to a fatal error condition:", "  SIGABRT - Abort signal")
        + _ABORT,
    ),
]

#: Crashes that differ only in `$function`.
WITH_STACK = [
    Output(
        PLAIN.passes,
        say(
            "==$$==ERROR: AddressSanitizer: $message",
            "    #0 0x55d0$$ in $function $PWD/ops.c:$version",
            "    #1 0x55d1$$ in main $PWD/main.c:4",
        )
        + "; exit 1",
    ),
    Output(
        PLAIN.passes,
        say(
            "LLVM ERROR: $message",
            "Stack dump:",
            "1. Running pass '$function' on function '@sum'",
            "FileCheck error: '<stdin>' is empty.",
        )
        + "; exit 2",
    ),
    Output(PLAIN.passes, say(*_traceback("RuntimeError")) + "; exit 1"),
]
