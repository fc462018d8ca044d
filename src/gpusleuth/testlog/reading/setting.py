"""What a log shows of the setting in which its tests ran: packages, machine, command, seed."""

import re

from gpusleuth.testlog.reading.lines import Line

SEED_CUES = ("eed:", "eed =", "eed=", "eed is", "m seed ", "g seed ", "SEED")
#: A program's own seed line. An option on an echoed command line is not one.
SEED_LINE = re.compile(
    r"(?:(?<![\w-])(?:random|rng)[ _]seed|^\s*(?:\[[\w ]+\] |info: )?(?:using |test )?seed)"
    r"(?: is| ?[:=])? *(-?(?:0x[0-9a-f]+|\d+|(?=[a-f]*\d)[0-9a-f]{6,}|[0-9a-f]{8}))\b",
    re.IGNORECASE,
)

CUES = (
    "Setting up ",
    "Successfully installed ",
    "Requirement already satisfied: ",
    "autopkgtest [",
    "##[group]Run ",
    " argv: [",
    "+ ",
    "Linux ",
    "Marketing Name:",
    "Device ID ",
    "GPU 0: ",
    "Driver Version: ",
)

_APT = re.compile(r"Setting up ([a-z0-9][a-z0-9+.-]*)(?::[a-z0-9]+)? \(([^\s()]+)\)")
_PIP_PRESENT = re.compile(r"Requirement already satisfied: ([\w.-]+).* \((\d[^\s()]*)\)$")
_UV = re.compile(r"\+ ([\w.-]+)==(\S+)$")
_MACHINE = {
    "kernel": re.compile(
        r"running kernel: (?:Linux )?(.+)|^Linux \S+ (\d+\.\d+\S* #.+)|Linux version (\d\S+)"
    ),
    "architecture": re.compile(r"testbed dpkg architecture: (\S+)"),
    "tested package": re.compile(r"testing package (\S+ version \S+)"),
    "driver": re.compile(r"Driver Version: (\d[\d.]+)"),
    # From rocminfo, which lists processors too; from rocBLAS's clients; from nvidia-smi -L.
    "GPU": re.compile(
        r"Marketing Name: +(?!.*(?:Processor|CPU|EPYC|Ryzen|Xeon|Core))(\S.*)"
        r"|^Device ID 0 : (.+)|^GPU 0: (.+?)(?: \(UUID.*)?$"
    ),
}
_COMMAND = re.compile(
    r"^autopkgtest \[[\d:]+\]: test \S+: (?!preparing testbed|\[-|-| )(.+)"
    r"|^##\[group\]Run (.+)|^\+ (\S.*)|^argv: \[(.+)\]$"
)


class Setting:
    def __init__(self) -> None:
        self.packages: dict[str, str] = {}
        self.machine: dict[str, str] = {}
        #: The command that the job echoed last.
        self.command = ""

    def read(self, line: Line) -> None:
        text = line.text.strip()
        if apt := _APT.match(text):
            self.packages[apt[1]] = apt[2]
        elif text.startswith("Successfully installed "):
            for package in text.split()[2:]:
                name, _, version = package.rpartition("-")
                if name and version[:1].isdigit():
                    self.packages[name.lower().replace("_", "-")] = version
        elif python := _PIP_PRESENT.match(text) or _UV.match(text):
            self.packages[python[1].lower().replace("_", "-")] = python[2]
        elif command := _COMMAND.match(text):
            self.command = _shell_line(command)
        else:
            for fact, pattern in _MACHINE.items():
                if found := pattern.search(text):
                    self.machine.setdefault(fact, next(filter(None, found.groups())))


def _shell_line(command: re.Match[str]) -> str:
    if command[4]:  # Buildbot prints a Python list.
        return " ".join(re.findall(r"b?'([^']*)'", command[4]))
    return next(filter(None, command.groups()))
