"""How long builds and runs took with a recipe, kept so that the next plan can give a time."""

from pathlib import Path

import msgspec

from gpusleuth import storage
from gpusleuth.records import Record
from gpusleuth.search.evidence.durations import Durations
from gpusleuth.spaces.settings import Settings
from gpusleuth.workspace.slot import slots_folder


class Timings(Record, frozen=True):
    clean_build: float
    build: float
    run: float
    test: str | None


def remember_timings(settings: Settings, durations: Durations) -> None:
    costs, test = durations.costs(), settings.recipe.test.command
    timings = Timings(durations.build_seconds(True), costs.build, costs.run, test)
    if timings.build:
        storage.write_whole(_file(settings), msgspec.json.encode(timings))


def earlier_timings(settings: Settings) -> Timings | None:
    try:
        timings = msgspec.json.decode(_file(settings).read_bytes(), type=Timings)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    # With no stages, the test is all there was to time.
    is_comparable = settings.recipe.stages or timings.test == settings.recipe.test.command
    return timings if is_comparable else None


def _file(settings: Settings) -> Path:
    return slots_folder(Path(settings.repository), settings.recipe).with_suffix(".json")
