import traceback

import pytest

from gpusleuth.testlog import causes


@pytest.mark.parametrize("is_direct", [False, True])
def test_pythons_words_between_two_tracebacks_are_no_cause(is_direct):
    with pytest.raises(ValueError, match="wrong sum") as caught:
        try:
            raise KeyError("lane")
        finally:
            raise ValueError("wrong sum")
    if is_direct:
        caught.value.__cause__ = caught.value.__context__
    lines = "".join(traceback.format_exception(caught.value)).splitlines()
    assert causes.without_stacks(lines) == ["KeyError: 'lane'", "ValueError: wrong sum"]
