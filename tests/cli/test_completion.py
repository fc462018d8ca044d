import subprocess

import pytest

COMPLETE = """
eval "$(_GPUSLEUTH_COMPLETE=bash_source gpusleuth)"
function=$(complete -p gpusleuth | sed 's/.*-F \\([^ ]*\\).*/\\1/')
COMP_WORDS=(gpusleuth "$@")
COMP_CWORD=$#
"$function" gpusleuth
echo "${COMPREPLY[@]}"
"""


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        (["d"], ["demo", "diff", "doctor"]),
        (["bisect", "res"], ["reset", "resume"]),
        (["bisect", "mark", "s"], ["skip"]),
        (["stale", "build", "--au"], ["--audit"]),
        (["schema", "fl"], ["flake"]),
    ],
)
def test_bash_completes_commands_flags_and_choices(typed, offered):
    done = subprocess.run(["bash", "-c", COMPLETE, "bash", *typed], capture_output=True, text=True)
    assert sorted(done.stdout.split()) == offered, done.stderr
