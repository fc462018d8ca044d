"""A table of options as the keywords of a function of the API."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from gpusleuth.bisect.option_table import Declared, declared_in

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def takes_options(
    table: type,
) -> Callable[[Callable[_Arguments, _Result]], Callable[_Arguments, _Result]]:
    """Refuse the keywords that `**options` would swallow, and list the others in the docstring."""

    def decorate(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        parameters = inspect.signature(function).parameters.values()
        named = [each.name for each in parameters if each.kind != each.VAR_KEYWORD]
        known = {*named, *table.__annotations__}

        @functools.wraps(function)
        def checked(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
            for keyword in keywords:
                if keyword not in known:
                    raise TypeError(
                        f"{function.__name__}() got an unexpected keyword argument {keyword!r}"
                    )
            return function(*arguments, **keywords)

        lines = [_documented(row) for row in declared_in(table)]
        checked.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Options:", *lines])
        return checked

    return decorate


def _documented(row: Declared) -> str:
    option = row.option
    line = f"    {row.keyword} ({option.flag}): {option.help}"
    if option.words:
        line += f" True means {option.words[1]}."
    if row.kind is tuple:
        line += " Takes a list."
    if option.default is not None:
        line += f" Default: {option.default:g}."
    return line
