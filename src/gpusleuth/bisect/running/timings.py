"""How long builds and runs took with a recipe, kept so that the next plan can give a time."""

from pathlib import Path

import msgspec

from gpusleuth import storage
from gpusleuth.git import Repository
from gpusleuth.records import Record
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.spaces.settings import Settings
from gpusleuth.workspace.slot import slots_folder


class Timings(Record, frozen=True):
    clean_build: float
    build: float
    run: float
    test: str | None


def remember_timings(state: SearchState) -> None:
    settings, costs = state.settings, state.durations.costs()
    timings = Timings(
        state.durations.build_seconds(True), costs.build, costs.run, settings.recipe.test.command
    )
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
    return slots_folder(Repository(Path(settings.repository)), settings.recipe).with_suffix(".json")
