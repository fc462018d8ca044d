"""The text of a side."""

from gpusleuth.testlog.reading import cleaning, source

#: Only a log is longer, and past this, only its blocks that may show an install are kept.
_BLOCKS_KEPT_WHOLE = 64


def text_of(given: str) -> str:
    """It is read as a log is, so it may be compressed, coloured or at an address."""
    blocks = enumerate(cleaning.blocks(source.chunks(given)))
    kept = (b for number, b in blocks if number < _BLOCKS_KEPT_WHOLE or b"nstalled " in b)
    return b"".join(kept).decode("utf-8-sig", errors="replace")
