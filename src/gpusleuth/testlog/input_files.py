"""What one traced run of a test depended on."""

from gpusleuth.records import Record


class InputFiles(Record, frozen=True):
    #: The files of its slot that it read, or asked about.
    looked_at: tuple[str, ...]
    #: The project's files that those are, or are made from. Empty where that is unknown.
    sources: tuple[str, ...]
    #: The project's files that configure the build.
    configuration: tuple[str, ...]
