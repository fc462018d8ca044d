"""The report of `gpusleuth doctor`."""

from collections import defaultdict
from collections.abc import Sequence

from gpusleuth.doctor import Dependency, DoctorResult
from gpusleuth.report import document as doc

_COMPLETION = 'eval "$(_GPUSLEUTH_COMPLETE=bash_source gpusleuth)"'


def describe(result: DoctorResult) -> doc.Document:
    everything = [*result.programs, *result.packages]
    lacking = [each for each in everything if each.status != "found"]
    programs = [[p.name, _version(p), p.enables, p.path or ""] for p in result.programs]
    packages = [[p.name, _version(p), p.enables] for p in result.packages]
    facts: list[tuple[str, doc.Line]] = [
        ("gpusleuth", f"{result.version} on Python {result.python}"),
        ("Runs and builds", doc.Code(result.home)),
        ("Completion in bash", doc.Code(_COMPLETION)),
    ]
    return doc.Document(
        f"Found {len(everything) - len(lacking)} of {len(everything)} programs and packages",
        "doubt" if lacking else "good",
        [
            doc.Facts(facts),
            doc.Table(["Program", "Version", "Enables", "Path"], programs),
            doc.Table(["Python package", "Version", "Enables"], packages),
            *doc.section("Unusable", [f"{e.name}: {e.problem}" for e in lacking if e.problem]),
            *doc.section("To get the rest", _remedies(lacking)),
        ],
    )


def _version(dependency: Dependency) -> doc.Span:
    if dependency.status == "found":
        return dependency.version or "unknown"
    return doc.Strong(dependency.status, "doubt" if dependency.status == "missing" else "bad")


def _remedies(lacking: Sequence[Dependency]) -> list[doc.Line]:
    """One extra brings several programs, so its line is given once."""
    names = defaultdict(list)
    for dependency in lacking:
        names[dependency.remedy].append(dependency.name)
    return [doc.prose(f"{', '.join(served)}. {remedy}") for remedy, served in names.items()]
