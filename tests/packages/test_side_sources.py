"""Where a side says that its packages come from, and what is said of those not to be had."""

import json
import sys

import pytest
from package_index import write_wheel
from support import write_files

from gpusleuth.errors import InputError
from gpusleuth.spaces.packages.request import Request
from gpusleuth.spaces.packages.settling import Settling
from gpusleuth.spaces.packages.sides.reading import read_side
from gpusleuth.workspace.installing import uv

HOST = "https://example.invalid"
WHEEL = "lib_a-1.0-py3-none-any.whl"


@pytest.fixture
def read(tmp_path):
    def read(text, name="side"):
        if text is not None:
            write_files(tmp_path, {name: text})
        return read_side(str(tmp_path / name), lambda marker: uv.applies(marker, "3.11"))

    return read


def pins(side):
    return {name: held.pin for name, held in side.packages.items()}


def test_the_options_of_a_requirements_file_and_of_those_that_it_includes(tmp_path, read):
    write_files(tmp_path, {"sub/base.txt": "-f wheels\n-rmore.txt\n", "sub/more.txt": "b==2\n"})
    side = read(f"-i {HOST}/a\n--extra-index-url={HOST}/b\n--pre\n-r sub/base.txt\na==1\nc>=3\n")
    assert pins(side) == {"a": "a===1", "b": "b===2"}
    assert (side.index, side.more_indexes) == (f"{HOST}/a", [f"{HOST}/b"])
    assert (side.links, side.open_requirements) == ([f"{tmp_path}/sub/wheels"], ["c>=3"])


@pytest.mark.parametrize(
    ("line", "address"),
    [
        (f"./w/{WHEEL}", f"file://HERE/w/{WHEEL}"),
        (f"w/{WHEEL}", f"file://HERE/w/{WHEEL}"),
        (WHEEL, f"file://HERE/{WHEEL}"),
        (f"{HOST}/{WHEEL} ; os_name == 'posix'", f"{HOST}/{WHEEL}"),
        (f"{HOST}/{WHEEL} ; os_name == 'nt'", None),
        (f"Lib.A @ {HOST}/{WHEEL}", f"{HOST}/{WHEEL}"),
        (f"-e git+{HOST}/a@1f#egg=Lib_A", f"git+{HOST}/a@1f#egg=Lib_A"),
    ],
)
def test_a_requirement_may_be_an_address(tmp_path, read, line, address):
    expected = {"lib-a": f"lib-a @ {address}".replace("HERE", str(tmp_path))} if address else {}
    assert pins(read(f"b==2\n{line}\n")) == {"b": "b===2", **expected}


def test_variables_as_the_shell_exports_them(read):
    text = 'declare -x A="one\ntwo"\ndeclare -x OLDPWD\ndeclare -x B="it\'s"\nexport C=\'x y\'\n'
    assert read(text).variables == {"A": "one\ntwo", "B": "it's", "C": "x y"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("-r side\n", "include each other"),
        ("-c limits.txt\na\n", "has constraints"),
        ("a==1\nsee you\n", "'see you' is neither"),
        ("# nothing\n", "shows no packages"),
        ('lock-version = "1.0"\n[[packages]]\nname = "a', "not a whole lock file"),
        ('[[package]]\nname = "a"\n', "not a whole lock file"),
        (None, "no file or folder"),
    ],
)
def test_a_side_that_does_not_say_what_was_installed_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


PYLOCK = f"""lock-version = "1.0"
packages = [
  {{name="a", version="1", index="{HOST}/a"}},
  {{name="b", version="2", index="{HOST}/b"}},
  {{name="c", version="3", index="{HOST}/a"}},
  {{name="git", vcs={{type="git", url="{HOST}/g", commit-id="1f", subdirectory="py"}}}},
  {{name="source", archive={{url="{HOST}/s.zip", subdirectory="py"}}}},
  {{name="remote", archive={{url="{HOST}/r.whl"}}}},
  {{name="local", archive={{path="w/l.whl"}}}},
  {{name="mine", directory={{path="mine"}}}},
]
"""
UV_LOCK = "".join(
    f'[[package]]\nname = "{name}"\nversion = "{version}"\nsource = {{ {source} }}\n'
    for name, version, source in [
        ("a", 1, f'registry = "{HOST}/a"'),
        ("b", 2, f'registry = "{HOST}/b"'),
        ("c", 3, f'registry = "{HOST}/a"'),
        ("git", 1, f'git = "{HOST}/g?subdirectory=py&rev=main#1f"'),
        ("source", 1, f'url = "{HOST}/s.zip", subdirectory = "py"'),
        ("remote", 1, f'url = "{HOST}/r.whl"'),
        ("local", 1, 'path = "w/l.whl"'),
        ("mine", 1, 'directory = "mine"'),
    ]
)


@pytest.mark.parametrize("lock", [PYLOCK, UV_LOCK], ids=["pylock", "uv.lock"])
def test_a_lock_files_package_comes_from_where_it_was_locked(tmp_path, read, lock):
    side = read(lock)
    assert (side.index, side.more_indexes) == (f"{HOST}/a", [f"{HOST}/b"])
    assert list(pins(side).values()) == [
        *("a===1", "b===2", "c===3"),
        f"git @ git+{HOST}/g@1f#subdirectory=py",
        f"source @ {HOST}/s.zip#subdirectory=py",
        f"remote @ {HOST}/r.whl",
        f"local @ file://{tmp_path}/w/l.whl",
        f"mine @ file://{tmp_path}/mine",
    ]


def test_a_conda_folder_tells_its_own_packages_from_pips(tmp_path, read):
    site = "lib/python3.11/site-packages"
    record = {
        "url": "https://me:pw@example.invalid/c/noarch/py-lib-1.0-py_0.conda",
        "files": [f"{site}/lib-1.0.dist-info/RECORD"],
    }
    files = {"conda-meta/py-lib-1.0-py_0.json": json.dumps(record)}
    files |= {f"{site}/{name}.dist-info/RECORD": "" for name in ("lib-1.0", "By_Pip-2.0")}
    write_files(tmp_path / "env", files)
    side = read(None, "env")
    held = {name: each.conda or each.pin for name, each in side.packages.items()}
    assert held == {"py-lib": "py-lib==1.0=py_0", "by-pip": "by-pip===2.0"}
    assert side.channels == [f"{HOST}/c"]
    with pytest.raises(InputError, match="no virtual or conda environment"):
        read(None, "env/lib")


def test_a_conda_file_may_leave_versions_open_and_set_variables(read):
    text = "channels:\n- nodefaults\ndependencies:\n- numpy>=1 # any\nvariables:\n  MODE: 'a b'\n"
    side = read(text)
    assert (side.channels, side.open_specs, side.variables) == ([], ["numpy>=1"], {"MODE": "a b"})


def test_what_cannot_be_installed_is_held_or_left_out_and_said(tmp_path, read):
    wheel = write_wheel(tmp_path / "wheels", "lib", "1", {})
    same = f"{wheel}\n-e ./mine\n./gone-1-py3-none-any.whl\n"
    good = read(f"{same}{write_wheel(wheel.parent, 'tool', '1', {})}\n", "good")
    bad = read(f"{same}tool @ git+{HOST}/tool@1f\n", "bad")
    request = Request(python=sys.executable, indexes=(str(wheel.parent),))
    held, left_out = Settling(good, bad, request, ()).settle()
    assert "cannot be swapped: tool" in held
    assert "--build-sdists" in held
    assert "mine (a local project" in left_out
    assert "gone (its file is not on this machine)" in left_out
    assert (good.packages, set(bad.packages)) == (bad.packages, {"lib", "tool"})
    assert bad.packages["tool"].pin.endswith("tool-1-py3-none-any.whl")
