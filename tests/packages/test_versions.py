"""`bisect versions`, and the commits behind a release."""

import os
import socket
import subprocess
from pathlib import Path

import pytest
from package_index import Index
from support import gpusleuth

from gpusleuth import api
from gpusleuth.git import Repository
from gpusleuth.spaces.packages.to_commits import commit_of
from gpusleuth.workspace.installing import downloads

pytestmark = pytest.mark.needs("uv")

#: A build backend that needs nothing installed.
BACKEND = """\
import sys
sys.path.append({tests!r})
from package_index import write_wheel
def build_wheel(folder, *_, **__):
    return write_wheel(folder, "lib", "9", {{"lib.py": open("lib.py").read()}}).name
"""
PROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
CHECK = "python -Bc 'import lib; assert lib.OK, \"wrong sum\"'"


def test_a_yanked_release_is_found_past_a_gap_and_the_login_is_never_stored(tmp_path):
    with Index(tmp_path / "index", login="me:s3cr@t").served() as index:
        for version in ("1.0", "1.2rc1", "1.3", "1.4", "2.0"):
            index.add("lib", version, f"OK = {version in ('1.0', '2.0')}", yanked=version == "1.3")
        index.add("lib", "1.2", tag="py3-none-win32")
        words = ["versions", "Lib", "--good", "1", "--bad", "1.4", "--test", CHECK, "--json"]
        address = index.address.replace("//", "//me:s3cr%40t@")
        ran = gpusleuth("bisect", *words, "--index", address, "--output", "report.md", cwd=tmp_path)
    (link,) = ran.json["chain"]
    assert (link["before"], link["after"], link["untried"]) == ("1.0", "1.3", ["1.2"])
    report = (tmp_path / "report.md").read_text()
    assert "among the releases that can be installed" in report.partition("\n")[0]
    assert "yanked" in report and "Already fixed in the latest release, 2.0" in report
    assert "--good 1.0 --bad 1.3" in ran.json["next_steps"][-1]
    assert "s3cr" not in ran.stdout + ran.stderr + report
    assert subprocess.run(["grep", "-rq", "s3cr", os.environ["GPUSLEUTH_HOME"]]).returncode == 1


@pytest.mark.parametrize(("latest", "advice"), [(5, "Pin lib==1 "), (2, "Upgrade lib")])
def test_a_slowdown_is_fixed_only_if_the_latest_release_is_as_fast_as_before(
    index, options, latest, advice
):
    for version, time in (("1", 2), ("2", 10), ("3", latest)):
        index.add("lib", version, files={"time": f"took {time}"})
    test = 'cat "$GPUSLEUTH_ENVIRONMENT"/lib/*/site-packages/time'
    result = api.bisect_versions("lib", "1", "2", test=test, metric=r"took (\d+)", **options)
    assert f"release, 3, measures {latest} in" in result.chain[0].note
    assert result.next_steps[0].startswith(advice)
    assert result.warnings == ()


def test_others_are_held_still_and_one_that_had_to_move_gets_the_blame(index, options):
    index.add("lib", "1", "from dep import OK", requires=["dep<2", "calm"])
    index.add("lib", "2", "from dep import OK", requires=["dep>=2", "calm<2"])
    for version in "12":
        index.add("dep", version, f"OK = {version == '1'}")
        index.add("calm", version)
    result = api.bisect_versions("lib", "1", "2", test=CHECK, **options)
    assert "moved too: dep 1 to 2. lib 1 fails beside them too" in result.warnings[-1]
    assert "bisect versions dep --good 1 --bad 2" in result.next_steps[-1]


def test_two_environments_lead_to_the_commit_across_a_release_branch(
    index, compare, repo, tmp_path
):
    backend = BACKEND.format(tests=str(Path(__file__).parents[1]))
    start = repo.commit(
        "Start", {"pyproject.toml": PROJECT, "backend.py": backend, "lib.py": "OK = 1"}
    )
    repo.git("tag", "v1.0", repo.commit("Release"))
    repo.git("reset", "--hard", start)
    start = repo.commit("Change nothing that counts", {"notes": "w"})
    culprit = repo.commit("Break it", {"lib.py": "OK = 0"})
    recorded = repo.commit("Go on", {"notes": "x"})
    index.add("lib", "1.0", "OK = 1")
    index.add("lib", "2.0", "OK = 0", files={"lib/version.py": f"git_version = '{recorded}'"})
    result = compare(
        "lib==1.0", "lib==2.0", "import lib; assert lib.OK, 'wrong sum'", source=str(repo.root)
    )
    assert [link.kind for link in result.chain] == ["package", "version", "commit"], result.warnings
    assert (result.culprit.sha, result.chain[-1].before) == (culprit, start)
    assert repo.git("status", "--porcelain", "--ignored") == ""
    page = gpusleuth("bisect", "report", "--format", "html", cwd=tmp_path).stdout
    assert page.index(">package<") < page.index(">version<") < page.index(">commit<")


@pytest.mark.needs("nvcc", "nvdisasm")
def test_a_package_that_holds_device_code_gets_a_kernel_diff(index, options, tmp_path):
    for version, sign in (("1", "+"), ("2", "*")):
        (tmp_path / "k.cu").write_text(f"__global__ void k(float* x) {{ x[0] {sign}= x[1]; }}")
        subprocess.run(["nvcc", "-cubin", "k.cu"], cwd=tmp_path, check=True)
        cubin = {"lib/k.cubin": (tmp_path / "k.cubin").read_bytes()}
        index.add("lib", version, f"OK = {sign == '+'}", files=cubin)
    result = api.bisect_versions("lib", "1", "2", test=CHECK, **options)
    assert result.kernels.status == "changed"


@pytest.mark.parametrize(
    ("package", "good", "bad", "problem"),
    [
        ("lob", "1", "2", "no package lob"),
        ("lib", "1", "7", "no release 7"),
        ("lib", "1", "1.0", "the same"),
        ("lib", "1", "3", "no wheel"),
        ("lib==1", "1", "2", "no package's name"),
    ],
)
def test_releases_that_cannot_be_searched_are_refused(index, options, package, good, bad, problem):
    index.add("lib", "1")
    index.add("lib", "3", tag="py3-none-win32")
    with pytest.raises(api.InputError, match=problem):
        api.bisect_versions(package, good, bad, test="true", **options)


@pytest.mark.parametrize(
    ("typed", "nearest"),
    [("9", "1.8, 1.9, 1.10, 1.11"), ("latest", "1.8, 1.9, 1.10, 1.11"), ("1.2.5", "1.1, 1.2, 1.3")],
)
def test_an_unknown_release_is_answered_with_its_neighbours(index, options, typed, nearest):
    for minor in range(1, 12):
        index.add("lib", f"1.{minor}")
    with pytest.raises(api.InputError) as refusal:
        api.bisect_versions("lib", "1.1", typed, test="true", **options)
    assert refusal.value.remedy.startswith(f"The nearest are {nearest}")


@pytest.mark.needs("strace")
@pytest.mark.parametrize(("code", "status"), [("import lib", "no-culprit"), ("pass", "no-tests")])
def test_releases_are_cleared_only_by_a_test_that_loads_them(index, options, code, status):
    for version in "12":
        index.add("lib", version)
    traced = options | {"skip_checks": [], "metric": r"(\d+)"}
    result = api.bisect_versions("lib", "1", "2", test=f"python -c '{code}; print(5)'", **traced)
    assert result.status == status


def test_the_demo_finds_a_real_regression_among_published_releases(tmp_path):
    """pallets/click issue 3054. The release that brought it was yanked."""
    ran = gpusleuth("demo", "--packages", tmp_path / "demo", "--json")
    if "annot reach" in ran.stderr and not os.environ.get("CI"):
        pytest.skip(ran.stderr)
    links = [(link["name"], link["before"], link["after"]) for link in ran.json["chain"]]
    assert links == [("click", "8.1.7", "8.3.0"), ("click", "8.2.1", "8.2.2")]


def test_an_unreachable_index_is_named_without_its_login():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(api.InputError, match=f"Cannot reach the index at http://{place}"):
            api.bisect_versions("lib", "1", "2", test="true", indexes=[f"http://me:pw@{place}"])


def test_a_release_is_mapped_to_its_tag_in_any_usual_spelling(repo):
    tags = {
        "1.0": "v1.0.0",
        "17.0.6": "llvmorg-17.0.6",
        "2.1rc1": "2.1-rc1",
        "3.2": "lib/v3.2",
        "4.1": "rel_4_1",
    }
    commits = {version: repo.commit(tag) for version, tag in tags.items()}
    for version, tag in tags.items():
        repo.git("tag", tag, commits[version])
    repo.git("tag", "other-3.2", commits["1.0"])
    commits[f"5.dev1+g{commits['3.2'][:9]}"] = commits["3.2"]
    assert {v: commit_of(Repository(repo.root), "lib", v, ()) for v in commits} == commits
    with pytest.raises(api.InputError, match="no tag for lib"):
        commit_of(Repository(repo.root), "lib", "0.6", ())


def test_a_nightly_that_records_no_commit_is_placed_by_its_date(index, options, repo):
    shas = {}
    for day in range(1, 7):
        files = {"lib.py": f"OK = {day < 4}", "day": str(day)}
        shas[day] = repo.commit("Work", files, {"GIT_COMMITTER_DATE": f"2024-05-0{day}T12:00:00Z"})
    good, bad = "1.dev2024050403", "1.dev2024050503"
    index.add("lib", good, "OK = True")
    index.add("lib", bad, "OK = False")
    build = 'cp lib.py "$GPUSLEUTH_ENVIRONMENT"/lib/*/site-packages'
    result = api.bisect_versions(
        "lib", good, bad, test=CHECK, source=str(repo.root), source_build=build, **options
    )
    assert result.culprit.sha == shas[4], result.warnings
    assert any("chosen by the dates" in warning for warning in result.warnings)


def test_the_cache_of_downloads_is_emptied_past_its_limit(monkeypatch):
    downloads.folder().mkdir(parents=True)
    (downloads.folder() / "wheel").write_bytes(bytes(2000))
    for gigabytes, is_kept in (("1", True), ("0.000001", False)):
        monkeypatch.setenv(downloads.LIMIT_VARIABLE, gigabytes)
        (lock := downloads.folder().with_suffix(".lock")).touch()
        os.utime(lock, (0, 0))
        with downloads.in_use():
            assert (downloads.folder() / "wheel").exists() == is_kept
