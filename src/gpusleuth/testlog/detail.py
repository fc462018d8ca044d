"""Ask test runners, through their environment, to name each test and to show why one fails."""

from collections.abc import Mapping

_OPTIONS = {
    # When pytest captures file descriptors, what a runtime prints before it aborts is lost.
    "PYTEST_ADDOPTS": "-o verbosity_test_cases=1 --capture=sys",
    "LIT_OPTS": "-v --show-pass --show-unsupported --show-xfail",
}


def variables(env: Mapping[str, str]) -> dict[str, str]:
    """The user's own options come last, and so win."""
    asked = {name: f"{ours} {env.get(name, '')}".strip() for name, ours in _OPTIONS.items()}
    return asked | {"CTEST_OUTPUT_ON_FAILURE": env.get("CTEST_OUTPUT_ON_FAILURE", "1")}


def as_shell() -> list[str]:
    asked = [f'export {name}="{ours} ${{{name}-}}"' for name, ours in _OPTIONS.items()]
    return [*asked, 'export CTEST_OUTPUT_ON_FAILURE="${CTEST_OUTPUT_ON_FAILURE-1}"']
