"""Text that would be markup in some format, and a document with that text in every place."""

from hypothesis import strategies as st

from gpusleuth.report import document as doc

HTML = "</title></style></pre><script>window.ran=1</script>\"'><img src=x onerror=ran=1>&lt;{{7*7}}"
FRAGMENTS = [
    *"\\`*_[]()<>&|~#+-=!:. \t\n1aé",
    *["```", "~~~", "**", "__", "---", "    ", "12.", "3)", "&amp;", "&#35;", "<!--", "-->"],
    *[
        "[a](b)",
        "![a](b)",
        "[a]: b",
        "<b>",
        "</details>",
        "<http://a.invalid>",
        "[bold]",
        ":smile:",
    ],
    *["\x1b[2J", "\x1b]0;title\x07", "\x9b", "\r", "\x00", "\x08"],
]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=6).map("".join)


def everywhere(text):
    line = [text, doc.Code(text), doc.Strong(text, "bad")]
    blocks = [
        doc.Heading(text),
        doc.Paragraph(line),
        doc.Bullets([line]),
        doc.Facts([(text, line)]),
        doc.Table([text], [[line]]),
        doc.Listing(text),
        doc.Listing(text, "diff"),
    ]
    return doc.Document(text, "plain", [*blocks, doc.Folded(text, blocks)])


#: How often `everywhere` holds its text: in the title, in the blocks, and in the fold.
OPEN_PLACES, FOLDED_PLACES = 1 + 17, 1 + 17
