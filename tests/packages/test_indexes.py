"""Which indexes are used, and what becomes of their secrets."""

import os
import subprocess
from pathlib import Path

import pytest
from package_index import Index

from gpusleuth import api
from gpusleuth.bisect.package_searches import EnvsSearch
from gpusleuth.events import SILENT
from gpusleuth.workspace.installing import downloads, logins, under_test, uv
from gpusleuth.workspace.installing.installer import Installer, NotInstallable
from gpusleuth.workspace.installing.packages import Packages, Sources

pytestmark = pytest.mark.needs("uv")

TOKEN = "aB3dE6gH9jK2mN5p"


@pytest.mark.parametrize("rest", [f"{TOKEN}/org/simple", "t/ab-0123-cdef/x", "simple?key=0123"])
def test_a_token_is_hidden_and_can_be_put_back(rest):
    address = f"https://example.invalid/{rest}"
    stored = logins.without_secrets(address)
    assert TOKEN not in stored and "0123" not in stored
    assert logins.without_secrets(stored) == stored
    assert logins.known().revealed(stored) == address
    with pytest.raises(api.InputError, match="is not known"):
        logins.NO_LOGINS.revealed(stored)


@pytest.mark.parametrize(
    "rest", ["whl/nightly/cu128", "0a1b" * 10, "_packaging/ORT-Nightly-CUDA-12"]
)
def test_a_plain_address_stays_whole(rest):
    address = f"https://example.invalid/{rest}/"
    assert logins.without_secrets(address) == address


def test_the_index_of_pip_conf_is_searched_and_its_secrets_are_not_kept(tmp_path, monkeypatch):
    with Index(tmp_path / "index", login="me:s3cret").served() as server:
        for version in "12":
            Index(server.root / TOKEN).add("lib", version)
        address = server.address.replace("//", "//me:s3cret@") + TOKEN
        (tmp_path / "pip.conf").write_text(
            f"[install]\nindex_url = {address}\nextra-index-url = {address}\nfind-links = /none\n"
        )
        for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
        monkeypatch.setenv("UV_NO_CONFIG", "1")
        test = "python -Bc 'import lib; assert lib.V == \"1\"'"
        result = api.bisect_versions(
            "lib", "1", "2", test=test, repo=tmp_path, confidence=0.9, skip_checks=["shared-files"]
        )
    assert result.chain[0].after == "2"
    search = ["grep", "-rlE", f"s3cret|{TOKEN}", "--exclude-dir=downloads"]
    assert subprocess.run([*search, os.environ["GPUSLEUTH_HOME"]]).returncode == 1


@pytest.mark.parametrize(
    ("login", "message"), [("me:new", "it answers 401"), (None, "No index offers lib any more")]
)
def test_an_index_that_fails_stops_the_run_and_skips_no_release(tmp_path, login, message):
    with Index(tmp_path / "index", login=login).served() as index:
        packages = Packages(uv.with_python(Sources((index.address,)), None), pins=("lib===1",))
        with pytest.raises(api.InputError, match=message) as raised:
            under_test.make(Installer(tmp_path, tmp_path / "log", logins.NO_LOGINS), packages, "")
    assert not isinstance(raised.value, NotInstallable)


def test_no_package_is_downloaded_for_the_plan(index, tmp_path):
    for version in "12":
        index.add("lib", version)
        (tmp_path / version).write_text(f'[{{"name": "lib", "version": "{version}"}}]')
    options = {"test": "true", "indexes": [index.address]}
    search = EnvsSearch(tmp_path / "1", tmp_path / "2", tmp_path, options)
    search.to_plan(SILENT)
    assert not list(Path(downloads.folder()).rglob("__init__.py"))
    search.to_run(SILENT)
    assert list(Path(downloads.folder()).rglob("__init__.py"))


def test_a_pin_with_one_equals_sign_is_not_taken_for_a_removed_package(compare):
    with pytest.raises(api.InputError, match="lib= sets a variable"):
        compare("a==1 lib==1", "a==1 lib=2", "")
