from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from report import hostile

from gpusleuth.report import document as doc
from gpusleuth.report import markdown

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
INLINE = {"code", "strong"}

spans = st.one_of(hostile.texts, hostile.texts.map(doc.Code), hostile.texts.map(doc.Strong))


class Shown(HTMLParser):
    """What a reader gets: the elements, and the text without its spacing."""

    def __init__(self, document):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(PARSER.render(markdown.render(document)))
        self.close()
        self.blocks = [tag for tag in self.tags if tag not in INLINE]

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += squeezed(data)


def squeezed(text):
    return "".join(doc.printable(text).split())


def titled(*blocks):
    return doc.Document("T", "plain", blocks)


@settings(max_examples=60)
@given(hostile.texts.filter(squeezed))
def test_text_stays_text_in_every_place(text):
    shown, harmless = Shown(hostile.everywhere(text)), Shown(hostile.everywhere("x"))
    assert shown.tags == harmless.tags
    assert shown.text == harmless.text.replace("x", squeezed(text))


@settings(max_examples=200)
@given(st.lists(spans, max_size=4))
def test_neighbouring_spans_make_no_markup_together(line):
    line = [*line, "x"]
    text = squeezed("".join(getattr(span, "text", span) for span in line))
    shown = Shown(titled(doc.Paragraph(line), doc.Bullets([line]), doc.Table(["C"], [[line]])))
    assert shown.blocks == [
        "h2",
        "p",
        "ul",
        "li",
        "table",
        "thead",
        "tr",
        "th",
        "tbody",
        "tr",
        "td",
    ]
    assert shown.text == f"T{text}{text}C{text}"


@pytest.mark.parametrize("line", ["12. a", " # a", ["1", ") a"], "- - -", "7.", "> a"])
def test_a_paragraph_starts_no_other_block(line):
    assert Shown(titled(doc.Paragraph(line))).tags == ["h2", "p"]


def test_a_listing_keeps_its_spacing_and_cannot_close_its_fence():
    text = "  a\n```\n\n\tb"
    fence = PARSER.parse(markdown.render(titled(doc.Listing(text, "sh"))))[-1]
    assert (fence.info, fence.content) == ("sh", text + "\n")


def test_ordinary_text_is_left_readable():
    line = [doc.Strong("Uncertain:"), " row_variance on sm_90, in ", doc.Code("a.cu"), " (1.5 s)."]
    written = markdown.render(titled(doc.Paragraph(line)))
    assert written == "## T\n\n**Uncertain:** row_variance on sm_90, in `a.cu` (1.5 s).\n"
