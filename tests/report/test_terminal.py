import io
import re

from hypothesis import given, settings
from report import hostile
from rich.console import Console

from gpusleuth.report import document as doc
from gpusleuth.report import terminal


def drawn(document, width=terminal.UNWRAPPED_WIDTH, **options):
    stream = io.StringIO()
    terminal.draw(document, Console(file=stream, width=width, highlight=False, **options))
    return stream.getvalue()


def test_rich_markup_and_emoji_codes_stay_text():
    text = "[bold]a[/bold][/x]:smile:"
    assert drawn(hostile.everywhere(text)).count(text) == hostile.OPEN_PLACES


@settings(max_examples=40)
@given(hostile.texts)
def test_the_only_escape_sequences_are_our_colours(text):
    output = drawn(hostile.everywhere(text), force_terminal=True, color_system="standard")
    assert "\x1b[1m" in output or not text.strip()
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", re.sub("\x1b\\[[0-9;]*m|\t", "", output))


def test_folded_detail_is_left_out():
    folded = doc.Folded("Logs", [doc.Listing("detail")])
    assert drawn(doc.Document("Title", "good", [folded])) == "Title\n"


def test_a_command_is_not_wrapped_on_a_narrow_terminal():
    command = "./test " + "--flag " * 30 + "end"
    document = doc.Document("Title", "good", [doc.Listing(command, "sh")])
    assert command in drawn(document, width=40)


def test_a_narrow_table_loses_no_text():
    table = doc.Table(["Name", "N"], [["x" * 90, "1"]])
    assert drawn(doc.Document("Title", "good", [table]), width=30).count("x") == 90


def test_facts_line_up_under_their_heading():
    facts = doc.Facts([("Seed", "7"), ("Runner", doc.Code("gtest"))])
    document = doc.Document("Title", "good", [doc.Heading("Run"), facts])
    assert drawn(document) == "Title\n\nRun\nSeed    7\nRunner  gtest\n"
