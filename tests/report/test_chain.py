from gpusleuth.report import chain
from gpusleuth.report.document import Code
from gpusleuth.spaces.explanation import Link


def test_an_objects_row_shows_only_where_its_two_paths_differ():
    link = Link("object", "a.c", "/work/out/old/lib/a.o", "/work/new/lib/a.o", 0.99)
    (table,) = chain.blocks([link])
    assert table.rows[0][2:4] == [Code("out/old"), Code("new")]
