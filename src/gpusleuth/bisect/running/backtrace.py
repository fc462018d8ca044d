"""After a crash that printed no stack, run the test once more under gdb."""

import shlex

from gpusleuth.search.entries import Ran

SECONDS_TO_START = 60.0

# The test is a shell line, so the process that crashes may be any of its descendants. gdb stops
# whenever one of them exits, and the loop goes on until the shell itself has.
_SCRIPT = """\
set pagination off
set confirm off
set detach-on-fork off
set schedule-multiple on
set auto-solib-add off
set print frame-arguments none
handle all nostop noprint pass
catch signal SIGSEGV SIGBUS SIGFPE SIGILL SIGABRT
set $crashed = 0
condition 1 $crashed = 1
run
while !$crashed
inferior 1
continue
end
sharedlibrary
echo \\n== backtrace\\n
backtrace 40
"""


def has_crashed(ran: Ran) -> bool:
    outcome = ran.outcome
    has_signal = outcome.signal in ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT")
    return has_signal or any(test.kind == "crashed" for test in outcome.failing)


def under_gdb(command: str) -> str:
    """A shell line, which does nothing on a machine that has no gdb."""
    debugger = 'DEBUGINFOD_URLS= gdb -nx -batch -x "$script" --args'
    shell = '"$(command -v bash || command -v sh)"'
    return (
        "command -v gdb >/dev/null && script=$(mktemp) || exit; trap 'rm \"$script\"' EXIT; "
        f'printf %s {shlex.quote(_SCRIPT)} >"$script" && '
        f"{debugger} {shell} -c {shlex.quote(command)} 2>&1 | sed -n '/^== backtrace/,$p'"
    )
