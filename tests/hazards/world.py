"""A history on disk, with its user's checkout, home folder, Python environment and machine."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from hazards.model import GOOD, MACHINE, METRIC, OTHER_FUNCTION, SLOW_MILLISECONDS, History

BUILD_COMMAND, TEST_COMMAND = "sh build.sh", "sh test.sh"
PIP_PROGRAM = "import sys\nfrom pip._internal.cli.main import main\nsys.exit(main())\n"


class World:
    """Everything is under `root`, which must not exist yet."""

    def __init__(self, history: History, root: Path) -> None:
        self.history, self.root = history, root
        self.checkout = root / history.checkout
        for folder in ["home", "tmp", "machine"]:
            (root / folder).mkdir(parents=True)
        self.environment = self._environment()
        self.shas = self._import_commits()
        self._clone()
        if history.has_python:
            self._make_python()

    def expand(self, text: str) -> str:
        return text.replace("@ROOT@", str(self.root)).replace("@CHECKOUT@", str(self.checkout))

    def shell(self, line: str, *, check: bool = True) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            ["sh", "-c", line],
            cwd=self.checkout,
            env=self.environment,
            check=check,
            capture_output=True,
            text=True,
        )

    def _environment(self) -> dict[str, str]:
        path = [self.expand(folder) for folder in self.history.path]
        variables = {name: self.expand(value) for name, value in self.history.variables.items()}
        if self.history.has_python:
            path.append(f"{self.root}/venv/bin")
            variables["VIRTUAL_ENV"] = f"{self.root}/venv"
        # The environment that runs gpusleuth is not the user's.
        path += [folder for folder in os.get_exec_path() if folder != f"{sys.prefix}/bin"]
        return {
            "PATH": os.pathsep.join(path),
            "LANG": "C.UTF-8",
            "HOME": f"{self.root}/home",
            "TMPDIR": f"{self.root}/tmp",
            "GPUSLEUTH_HOME": f"{self.root}/gpusleuth",
            "GIT_CONFIG_NOSYSTEM": "1",
            **variables,
        }

    def _git(self, *arguments: str) -> None:
        subprocess.run(["git", *arguments], cwd=self.root, env=self.environment, check=True)

    def _import_commits(self) -> dict[int, str]:
        self._git("init", "-q", "--bare", "-b", "main", "origin")
        shas: dict[int, str] = {}
        with subprocess.Popen(
            ["git", "fast-import", "--quiet"],
            cwd=self.root / "origin",
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as importer:
            for number in self.history.reachable():
                # A revert's message needs the id of an earlier commit.
                importer.stdin.write(self._commit_record(number, shas))
                importer.stdin.write(f"get-mark :{number + 1}\n")
                importer.stdin.flush()
                shas[number] = importer.stdout.readline().strip()
        return shas

    def _commit_record(self, number: int, shas: dict[int, str]) -> str:
        def data(text: str) -> str:
            return f"data {len(text.encode())}\n{text}"

        commit = self.history.commits[number]
        message = commit.subject
        if commit.reverts is not None:
            message += f"\n\nThis reverts commit {shas[commit.reverts]}."
        lines = [
            "commit refs/heads/main",
            f"mark :{number + 1}",
            f"committer gpusleuth tests <tests@example.invalid> {commit.seconds} +0000",
            data(message),
        ]
        for word, parent in zip(["from", "merge"], commit.parents, strict=False):
            lines.append(f"{word} :{parent + 1}")
        lines.append("deleteall")
        for path, text in self.history.tree(number).items():
            mode = "100755" if text.startswith("#!") else "100644"
            lines += [f"M {mode} inline {path}", data(self.expand(text))]
        return "\n".join(lines) + "\n\n"

    def _clone(self) -> None:
        options = []
        if self.history.is_shallow:
            options.append(f"--shallow-since={self.history.commits[GOOD].seconds - 1}")
        self._git("clone", "-q", *options, (self.root / "origin").as_uri(), str(self.checkout))

    def _make_python(self) -> None:
        folder = self.root / "venv"
        venv.create(folder, symlinks=True)
        if self.history.has_pip:
            # Installing pip would take seconds.
            packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
            (packages / "pip").symlink_to(Path(importlib.util.find_spec("pip").origin).parent)
            # Pip uninstalls a whole folder, links included, if it sees no other file there.
            (packages / "another_package.py").touch()
            (folder / "bin/pip").write_text(f"#!{folder}/bin/python\n{PIP_PROGRAM}")
            (folder / "bin/pip").chmod(0o755)

    def _set_machine(self, *, calm: bool) -> None:
        machine = self.root / "machine"
        for counter in ["clock", "builds"]:
            (machine / counter).write_text("")
        for hook in ["while-building", "while-testing"]:
            lines = self.history.hooks[hook]
            script = ""
            if not calm and (lines or self.history.is_metric):
                salt = self.history.bad * 1009 + self.history.culprit * 10007
                script = MACHINE.format(salt=salt) + "\n".join(lines) + "\n"
            (machine / f"{hook}.sh").write_text(self.expand(script))

    def _follow_habits(self) -> None:
        self._set_machine(calm=True)
        for line in self.history.habits:
            self.shell(line)

    def prepare(self) -> None:
        """Do what the user did before the bisect, and start the machine's clock."""
        self._follow_habits()
        if self.history.was_built:
            self.shell(BUILD_COMMAND)
        if self.history.was_tested:
            self.shell(TEST_COMMAND, check=False)
        self._set_machine(calm=False)

    def bisect_arguments(self) -> list[str]:
        arguments = ["bisect", "--yes", "--json", "--good", self.shas[GOOD], *self.history.options]
        if self.history.is_metric:
            arguments += ["--metric", METRIC]
        return [*arguments, "--build", BUILD_COMMAND, "--test", TEST_COMMAND]

    def builds(self) -> int:
        return (self.root / "machine/builds").stat().st_size

    def users_files(self) -> dict[str, bytes]:
        """All but git's records, and what the user's own commands may overwrite."""
        files = {"HEAD": self.shell("cat .git/HEAD; git rev-parse HEAD").stdout.encode()}
        for top in [self.history.checkout, "venv", "home", "tmp", "var-tmp"]:
            for folder, folders, names in os.walk(self.root / top):
                folders[:] = set(folders) - {".git", "__pycache__", ".ccache"}
                for path in (Path(folder, name) for name in names):
                    name = str(path.relative_to(self.root))
                    if path.is_symlink():
                        files[name] = os.fsencode(path.readlink())
                    elif path.is_file():
                        files[name] = path.read_bytes()
        return files

    def damage_since(self, before: dict[str, bytes]) -> list[str]:
        """What was changed or lost, or added to the checkout or the Python environment."""
        after = self.users_files()
        changed = [name for name in before if after.get(name) != before[name]]
        guarded = (f"{self.history.checkout}/", "venv/")
        added = [name for name in after if name not in before and name.startswith(guarded)]
        return sorted(changed + added)

    def isolated_verdict(self, number: int) -> str:
        """Build one commit in the checkout of a new world, on a sound machine."""
        self.shell(f"git fetch -q origin {self.shas[number]}; git checkout -q {self.shas[number]}")
        self._follow_habits()
        if self.shell(BUILD_COMMAND, check=False).returncode:
            return "unbuildable"
        ran = self.shell(TEST_COMMAND, check=False)
        if ran.returncode:
            is_ours = self.history.message in ran.stdout and OTHER_FUNCTION not in ran.stdout
            return "bad" if is_ours else "other"
        if "skip" in ran.stdout.lower():
            return "skipped"
        if self.history.is_metric and float(re.search(METRIC, ran.stdout)[1]) > SLOW_MILLISECONDS:
            return "bad"
        return "good"


def misjudged_commits(history: History, root: Path) -> dict[int, str]:
    """The real verdicts that differ from the model's. `root` is made anew for each commit."""
    misjudged = {}
    for number in history.reachable():
        verdict = World(history, root).isolated_verdict(number)
        shutil.rmtree(root)
        if verdict != history.verdict(number):
            misjudged[number] = verdict
    return misjudged
