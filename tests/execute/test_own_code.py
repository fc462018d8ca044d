"""A test that ran the checkout's code says nothing of the commit, but a user's helper may stay."""

import pytest
from support import write_files

from gpusleuth.execute import own_code
from gpusleuth.workspace.redirection import Redirection


@pytest.fixture
def redirection(repo, tmp_path):
    repo.commit("Start", {"lib/ops.py": "", "ops.so": "new", ".gitignore": "*_gen.py\n"})
    slot = tmp_path / "slots" / "1"
    write_files(slot, {"src/ops.so": "old"})
    return Redirection(slot, slot / "src", repo.root, [])


def test_which_imports_from_the_checkout_spoil_a_run(repo, tmp_path, redirection):
    def spoils(path, command="python check.py"):
        write_files(repo.root, {path: ""})
        events = [("imported", str(repo.root / path))]
        return own_code.objection_to_imports(events, command, redirection) is not None

    projects = ["lib/ops.py", "lib/ops_gen.py", "lib/ops.so", tmp_path / "slots/2/src/new.py"]
    users = ["helper.py", "lib/helper.py", "mine_gen.py"]
    assert list(filter(spoils, projects + users)) == projects
    assert not spoils("lib/ops.py", f"python {repo.root}/lib/check.py")


def test_only_a_variable_that_led_to_the_code_is_redirected(repo, redirection):
    root = str(repo.root)
    env = {"OPS_HOME": root, "PWD": root, "DATA": f"{root}/lib", "OTHER": "/usr"}
    assert own_code.variables_leading_to([repo.root / "ops.so"], env, redirection) == {"OPS_HOME"}
