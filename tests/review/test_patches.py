import difflib

from hypothesis import given
from hypothesis import strategies as st

from gpusleuth.formats import patches

LINES = st.lists(
    st.sampled_from(
        [b"a\n", b"b\r\n", b"\n", b"-- \n", b"- \n", b"++ x\n", b"\\\n", b"@@ -1 +1 @@\n"]
    )
)
HEADERS = [
    b"diff --git a/x b/x",
    b'diff --git "a/\\7" "b/\\303"',
    b"--- a/x",
    b"+++ /dev/null",
    b"index 1..2",
]
HEADERS += [
    b"@@ -1,2 +3 @@",
    b"rename from x",
    b'rename to "\\',
    b"+a",
    b"-",
    b"\\ No newline",
    b"",
]


@given(LINES, LINES, st.integers(0, 3))
def test_a_diff_gives_the_new_lines_and_leads_back_to_the_old(old, new, context):
    diff = b"".join(difflib.diff_bytes(difflib.unified_diff, old, new, b"a/f", b"b/f", n=context))
    parsed = patches.parse(b"diff --git a/f b/f\n" + diff)
    (hunks,) = (patch.changes for patch in parsed)
    assert hunks.complete
    assert all(new[number - 1] == line for number, line in hunks.new_lines.items())
    assert patches.undo(new, hunks.edits) == b"".join(old)


@given(st.lists(st.sampled_from(HEADERS) | st.binary(max_size=8)))
def test_any_bytes_parse_without_a_crash(lines):
    for patch in patches.parse(b"\n".join(lines)):
        assert all(edit.added or edit.removed for edit in patch.changes.edits)
