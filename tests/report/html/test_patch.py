from hypothesis import given
from hypothesis import strategies as st

from gpusleuth.report.html.patch import lines_of


def marks(patch):
    return [piece.text for line in lines_of(patch) for piece in line.pieces if piece.is_changed]


def test_file_headers_are_told_from_lines_that_look_like_them(repo):
    repo.commit("One", {"a.sql": "-- note\nkeep\n", "b.c": "x\n"})
    repo.commit("Two", {"a.sql": "keep\n", "b.c": "x\n++ i;\n"})
    lines = lines_of(repo.git("diff", "HEAD~"))
    kinds = {line.pieces[0].text: line.kind for line in lines}
    assert [kinds["--- a/a.sql"], kinds["+++ b/b.c"], kinds[" keep"]] == ["file", "file", "same"]
    assert [kinds["--- note"], kinds["+++ i;"]] == ["removed", "added"]


def test_an_edited_line_is_marked():
    assert marks("@@ -1 +1 @@\n-for (i = 0; i < n; ++i)\n+for (i = 1; i < n; ++i)\n") == ["0", "1"]


def test_rewritten_or_unpaired_lines_are_not_marked():
    assert marks("-return spread / count;\n+launch(kernel, stream);") == []
    assert marks("-int a = 1;\n+int b = 1;\n+int a = 2;") == []


@given(st.lists(st.text("+-@ ab", min_size=1, max_size=6), min_size=1, max_size=8))
def test_every_line_is_kept_in_order(rows):
    assert ["".join(p.text for p in line.pieces) for line in lines_of("\n".join(rows))] == rows
