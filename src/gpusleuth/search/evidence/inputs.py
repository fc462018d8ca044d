"""What the test depends on, and which builds are equal as far as it can tell.

Both only steer the search. The proof and the stated confidence make no use of them.
"""

from gpusleuth.search.entries import Fingerprinted, Ran
from gpusleuth.search.points import Point


class Inputs:
    def __init__(self) -> None:
        #: As in `InputFiles`, over both ends.
        self.looked_at: set[str] = set()
        self.sources: set[str] = set()
        self.configuration: set[str] = set()
        #: The ends whose test was traced.
        self.traced: set[Point] = set()
        self.digests: dict[Point, str] = {}

    def note_run(self, ran: Ran) -> None:
        if ran.inputs:
            self.traced.add(ran.point)
            self.looked_at.update(ran.inputs.looked_at)
            self.sources.update(ran.inputs.sources)
            self.configuration.update(ran.inputs.configuration)

    def note_fingerprint(self, entry: Fingerprinted) -> None:
        self.digests[entry.point] = entry.digest

    def equal_to(self, point: Point) -> list[Point]:
        digest = self.digests.get(point)
        return [other for other, its in self.digests.items() if its == digest and other != point]
