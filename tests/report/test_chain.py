import pytest

from gpusleuth.report import chain
from gpusleuth.report.document import Code
from gpusleuth.spaces.explanation import Link


def test_an_objects_row_shows_only_where_its_two_paths_differ():
    link = Link("object", "a.c", "/ci/out/old/lib/a.o", "/ci/new/lib/a.o", 0.99)
    (table,) = chain.blocks([link])
    assert table.rows[0][2:4] == [Code("out/old"), Code("new")]


def link(kind, name, after=None, **more):
    return Link(kind, name, None, after, None, **more)


@pytest.mark.parametrize(
    ("links", "expected"),
    [
        ([link("item", None, "v7")], "The first bad item is v7"),
        ([link("object", "a.c"), link("flag", "-O3")], "The flag to blame is -O3"),
        ([link("object", "a.c"), link("object", "b.c")], "The objects to blame are a.c and b.c"),
        (
            [link("pass", "licm", unit="sum", relation="exposes")],
            "The pass licm exposes the failure in sum",
        ),
        ([link("variable", "MODE")], "The variable to blame is MODE"),
        (
            [link("package", "a"), link("variable", "a"), link("version", "a", "2", untried=["1"])],
            "To blame are a 2 and a, among the releases that can be installed",
        ),
        ([link("package", name) for name in "abcde"], "To blame are a, b, c and 2 more"),
    ],
)
def test_the_headline_names_all_that_is_to_blame_at_the_finest_level(links, expected):
    assert chain.headline(links) == expected
