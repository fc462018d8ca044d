"""Write the demo's git history: routine commits, and three kinds of trouble among them."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from gpusleuth.demo.project import Project
from gpusleuth.git import Repository

GOOD_TAG = "v1.0"

_COMMITS = 60
_FIRST_DATE = 1_767_261_600
_SECONDS_APART = 8 * 3600
_FUNCTIONS = {
    "relu": "fmaxf(x, 0.0f)",
    "square": "x * x",
    "cube": "x * x * x",
    "sigmoid": "1.0f / (1.0f + expf(-x))",
    "softplus": "log1pf(expf(x))",
    "softsign": "x / (1.0f + fabsf(x))",
    "silu": "x / (1.0f + expf(-x))",
    "leaky_relu": "x > 0.0f ? x : 0.01f * x",
    "elu": "x > 0.0f ? x : expm1f(x)",
    "gaussian": "expf(-x * x)",
    "logit": "logf(x / (1.0f - x))",
    "decibels": "10.0f * log10f(x)",
    "reciprocal": "1.0f / x",
    "fraction": "x - floorf(x)",
    "radians": "x * 0.017453292f",
    "degrees": "x * 57.29578f",
    "heaviside": "x >= 0.0f ? 1.0f : 0.0f",
    "smoothstep": "x * x * (3.0f - 2.0f * x)",
    "triangle": "fmaxf(1.0f - fabsf(x), 0.0f)",
    "huber": "fabsf(x) < 1.0f ? 0.5f * x * x : fabsf(x) - 0.5f",
    "sinc": "x == 0.0f ? 1.0f : sinf(x) / x",
    "relu6": "fminf(fmaxf(x, 0.0f), 6.0f)",
    "entropy_term": "x > 0.0f ? -x * logf(x) : 0.0f",
    "odds": "x / (1.0f - x)",
    "cauchy": "1.0f / (1.0f + x * x)",
    "log_cosh": "logf(coshf(x))",
    "mish": "x * tanhf(log1pf(expf(x)))",
    "hard_tanh": "fminf(fmaxf(x, -1.0f), 1.0f)",
}


def write_history(root: Path) -> None:
    repository = Repository(root)
    repository.run("init", "-q", "-b", "main")
    stream = b"".join(_as_git_commit(n, *commit) for n, commit in enumerate(_commits()))
    stream += f"reset refs/tags/{GOOD_TAG}\nfrom :1\n".encode()
    repository.run("fast-import", "--quiet", stdin=stream)
    repository.run("reset", "-q", "--hard")


def _commits() -> Iterator[tuple[str, dict[str, str]]]:
    project = Project()
    yield "Release 1.0", project.files()
    routine = _routine_work(project)
    for number in range(1, _COMMITS + 1):
        yield _trouble(project, number) or next(routine), project.files()


def _routine_work(project: Project) -> Iterator[str]:
    for name, expression in _FUNCTIONS.items():
        project.functions[name] = expression
        yield f"Add {name}"
        project.documented.append(name)
        yield f"Document {name}"


def _trouble(project: Project, number: int) -> str | None:
    match number:
        case 27:
            project.moments_header = "statistics.cuh"
            return "Include the statistics header by its planned name"
        case 34:
            project.moments_header = "moments.cuh"
            return "Fix the build: that header was never renamed"
        case 39:
            project.sums_squares = True
            project.notes.append("No inner loop divides.\n")
            return "Take the division out of the inner loop\n\nIt dominated the profile."
        case 42:
            project.readings_file = "sensor-readings.txt"
            return "Give the test data a clearer name"
        case 50:
            project.readings_file = "readings.txt"
            return "Put the test data back where the test reads it"
    return None


def _as_git_commit(number: int, message: str, files: dict[str, str]) -> bytes:
    """In the format of `git fast-import`, which is far quicker than 60 commits."""

    def data(text: str) -> str:
        return f"data {len(text.encode())}\n{text}\n"

    date = _FIRST_DATE + number * _SECONDS_APART
    head = (
        f"commit refs/heads/main\nmark :{number + 1}\n"
        f"committer gpusleuth demo <demo@example.invalid> {date} +0000\n{data(message)}deleteall\n"
    )
    contents = (f"M 100644 inline {path}\n{data(text)}" for path, text in files.items())
    return "".join(itertools.chain([head], contents)).encode()
