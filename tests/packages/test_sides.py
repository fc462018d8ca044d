"""Every form of an environment gives the same packages."""

import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from gpusleuth.spaces.packages.ordering import conda_admits, conda_key
from gpusleuth.spaces.packages.sides.reading import read_side
from gpusleuth.workspace.installing import uv

FREEZE = "Foo_Bar==1.0\ntorch==2.5.0+cpu\n"
STAMP = "2025-01-01T10:00:00.1234567Z "
CONDA_JSON = """[
  {"base_url": "", "build_string": "py_0", "channel": "https://me:pw@example.invalid/c",
   "name": "foo-bar", "version": "1.0"},
  {"base_url": "", "build_string": "pypi_0", "channel": "pypi",
   "name": "torch", "version": "2.5.0+cpu"}
]"""
FORMS = {
    "freeze": FREEZE,
    "PowerShell": FREEZE.replace("\n", "\r\n").encode("utf-16"),
    "Notepad": FREEZE.encode("utf-8-sig"),
    "gzip": gzip.compress(FREEZE.encode()),
    "compiled": """\
# by uv
--extra-index-url https://me:pw@example.invalid/cpu
foo.bar == 1.0 \\
    --hash=sha256:00
    # via torch
colorama==0.4 ; sys_platform == 'win32'
torch[opt]==2.5.0+cpu ; python_version >= '3.9'  # pinned
""",
    "pip list": "Package Version\n------- -------\nFoo_Bar 1.0\ntorch   2.5.0+cpu\n\nexit 0\n",
    "pip list as JSON": '[{"name": "Foo_Bar", "version": "1.0"}, '
    '{"name": "torch", "version": "2.5.0+cpu"}]\n[notice] A new release of pip\n',
    "collect_env": "PyTorch version: 2.5\n[pip3] foo-bar==1.0\n[pip3] torch==2.5.0+cpu\n",
    "pip's log": f"""\
{STAMP}Successfully installed gone-1 torch-2.4.0
{STAMP}Requirement already satisfied: foo-bar>=1 in /x (from torch) (1.0)
{STAMP}  Successfully uninstalled gone-1
{STAMP}Successfully installed torch-2.5.0+cpu
""",
    "uv in Docker": "#7 1.2  + foo-bar==1.0\n#7 1.2  - torch==2.4\n#7 1.3  + torch==2.5.0+cpu\n",
    "freeze in a log": f"{STAMP}Run it\n{STAMP}foo-bar==1.0\n{STAMP}torch==2.5.0+cpu\n",
    "pylock": """\
lock-version = "1.0"
[[packages]]
name = "foo-bar"
version = "1.0"
[[packages]]
name = "colorama"
version = "0.4"
marker = "os_name == 'nt'"
[[packages]]
name = "torch"
version = "2.5.0+cpu"
""",
    "uv.lock": """\
version = 1
[[package]]
name = "mine"
source = { virtual = "." }
dependencies = [
  { name = "torch", version = "2.5.0", marker = "sys_platform == 'darwin'" },
  { name = "torch", version = "2.5.0+cpu", extra = ["opt"], marker = "sys_platform != 'darwin'" },
]
[[package]]
name = "torch"
version = "2.5.0+cpu"
optional-dependencies = { opt = [{ name = "foo-bar" }], unused = [{ name = "other" }] }
[[package]]
name = "torch"
version = "2.5.0"
[[package]]
name = "foo-bar"
version = "1.0"
[[package]]
name = "other"
version = "1"
""",
    "conda env export": """\
channels:
  - conda-forge
dependencies:
  - foo-bar=1.0=py_0
  - pip:
      - torch==2.5.0+cpu
prefix: /x
""",
    "conda list --export": "# platform: linux-64\nfoo-bar=1.0=py_0\ntorch=2.5.0+cpu=pypi_0\n",
    "conda list": """\
# Name   Version    Build   Channel
foo-bar  1.0        py_0    conda-forge
torch    2.5.0+cpu  pypi_0  pypi
""",
    "conda list --json": CONDA_JSON,
    "conda list --json, by micromamba": f'{{"log_history": [], "packages": {CONDA_JSON}}}',
    "conda list --explicit": """\
@EXPLICIT
https://me:pw@example.invalid/c/noarch/foo-bar-1.0-py_0.conda#00
https://me:pw@example.invalid/c/linux-64/torch-2.5.0+cpu-h0.tar.bz2
""",
}


def read(tmp_path, content):
    (tmp_path / "side").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_side(str(tmp_path / "side"), lambda marker: uv.applies(marker, "3.11"))


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_packages(tmp_path, form):
    side = read(tmp_path, FORMS[form])
    versions = {name: held.value for name, held in side.packages.items()}
    assert versions == {"foo-bar": "1.0", "torch": "2.5.0+cpu"}
    assert side.is_conda == form.startswith("conda")
    assert "pw@" not in repr(side)


def test_a_line_of_a_variable_is_never_taken_for_a_package(tmp_path):
    text = 'A=b=c d\nEMPTY=\nNOTE=one\nnumpy\ndeclare -x Q="x y"\nW=a\\\nX=1\nlib==1\n'
    side = read(tmp_path, text)
    expected = {"A": "b=c d", "EMPTY": "", "NOTE": "one\nnumpy", "Q": "x y", "W": "a\\", "X": "1"}
    assert (side.variables, list(side.packages)) == (expected, ["lib"])


def test_a_freeze_after_the_variables_may_start_with_an_address(tmp_path):
    side = read(tmp_path, "A=1\nlib @ file:///w/lib-1-py3-none-any.whl\n")
    assert (side.variables, list(side.packages)) == ({"A": "1"}, ["lib"])


VERSIONS = st.builds(
    lambda numbers, rest: ".".join(map(str, numbers)) + rest,
    st.lists(st.integers(0, 11), min_size=3, max_size=3),
    st.sampled_from(["", "a1", "b2", "rc1", "rc10", ".post1"]),
)


@given(VERSIONS, VERSIONS)
def test_conda_orders_plain_versions_as_python_does(one, other):
    is_older = Version(one) < Version(other)
    assert (conda_key(one) < conda_key(other)) == is_older
    assert conda_admits(f">={other}|<0a0", one, "") != is_older or Version(one) < Version("0a0")


def test_conda_constraints_match_prefixes_and_builds():
    holds = ["", "3.11.*", ">=3.11,<3.12.0a0", "3.11.4 *_cpython", "==3.11.4", "2.*|3.*"]
    fails = ["3.1.*", "3.11", "<3.11.4", "3.11.* *_pypy", "!=3.11.*"]
    assert [c for c in holds + fails if conda_admits(c, "3.11.4", "h0_cpython")] == holds
