"""What is known of a function's values: their widths, their sources, and which are constant."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from gpusleuth.review.gpu import expressions
from gpusleuth.review.gpu.expressions import Arithmetic, Variable, Width, names_in, root_of
from gpusleuth.review.gpu.outline import Function, Statement

#: How constants are named: `TILE_SIZE`, `kThreads`, `BlockSize`. `M` and `N` are often sizes.
_CONSTANT_NAME = re.compile(
    r"[A-Z][A-Z\d]*_[A-Z\d_]+|[A-Z][A-Z\d]{2,}|k[A-Z]\w*|(?:[A-Z][a-z\d]+){2,}|true|false|nullptr"
)
_WITHIN_A_BLOCK = re.compile(r"(?i)(?:hip)?(?:threadIdx|blockDim)[._].|warp_?size")
_TEMPLATE_VALUE = re.compile(r"\b(?:int|unsigned|bool|\w+_t) (\w+)")
_WITH_DIMENSION = re.compile(r"(\w+(?:(?:\.|->)\w+)*)(?:(?:\(\))?[(\[]-?\d[)\]])?")
ASSIGNMENT = re.compile(r"(\w+) ?(?:([-+*/|&^]|<<|>>)?)=(?!=) ?(.*)")


class Values:
    """`outer` has the variables of the file and the members of its classes."""

    def __init__(self, function: Function, outer: Mapping[str, Variable]) -> None:
        self.function = function
        self._outer = outer
        self._template_values = set(_TEMPLATE_VALUE.findall(function.head))
        self.variables = [
            variable for each in function.statements for variable in expressions.declared_by(each)
        ]
        self._by_name = defaultdict(list)
        for variable in self.variables:
            self._by_name[variable.name].append(variable)
        self._widths: dict[Variable, Width] = {}

    def variable(self, name: str, at: Statement) -> Variable | None:
        """The nearest declaration above."""
        above = (v for v in reversed(self._by_name.get(name, ())) if v.statement.start <= at.start)
        return next(above, None) or self._outer.get(re.split(r"\.|->", name)[-1])

    def original(self, factor: str, at: Statement) -> str:
        """What a variable merely copies, or else the factor itself."""
        variable = self.variable(factor, at)
        copied = expressions.without_casts(variable.value) if variable else ""
        return copied if re.fullmatch(r"[A-Za-z_][\w.]*", copied) else factor

    @functools.cached_property
    def thread_parameters(self) -> set[str]:
        """Those that hold the thread's index, which only the callers can tell."""
        return set()

    def is_parameter(self, variable: Variable) -> bool:
        return variable.statement in self.function.parameters

    def arithmetic(self, text: str, at: Statement) -> Arithmetic:
        def width_of_name(name: str) -> Width:
            variable = self.variable(name, at)
            return self.width(variable) if variable else Width.UNKNOWN

        return Arithmetic(text, width_of_name)

    def width(self, variable: Variable) -> Width:
        if variable not in self._widths:
            self._widths[variable] = Width.UNKNOWN  # For a value that names itself.
            self._widths[variable] = self._declared_width(variable)
        return self._widths[variable]

    def _declared_width(self, variable: Variable) -> Width:
        kind = variable.type.rstrip("& ").rpartition(" ")[2].rpartition(":")[2]
        if variable.is_array:
            return Width.UNKNOWN
        if kind == "auto" and variable.value:
            return self.arithmetic(variable.value, variable.statement).width
        if alias := self.variable(kind, variable.statement):
            return self.width(alias)
        return expressions.width_of_type(variable.type)

    def sources(self, text: str, at: Statement, *, skip: str = "") -> list[str]:
        """The text, and all that flows into it. Texts that match `skip` are not followed."""
        found, waiting = {text: None}, [(text, at)]
        while waiting:
            current, place = waiting.pop()
            if skip and re.search(skip, current):
                continue
            for value, statement in self._values_of(names_in(current), place):
                if value not in found:
                    found[value] = None
                    waiting.append((value, statement))
        return list(found)

    def _values_of(self, names: Iterable[str], at: Statement) -> list[tuple[str, Statement]]:
        variables = filter(None, (self.variable(root_of(name), at) for name in names))
        return [(variable.value, variable.statement) for variable in variables if variable.value]

    def inputs(self, text: str, at: Statement, *, skip: str = "") -> set[str]:
        """The values, known only at run time, that the text is computed from."""
        texts = (t for t in self.sources(text, at, skip=skip) if not (skip and re.search(skip, t)))
        return {name for each in texts for name in names_in(each) if self._is_input(name, at)}

    def extents(self, text: str, at: Statement, *, skip: str = "") -> set[str]:
        """Like `inputs`, but `x.size(0)` and `x.size(1)` are two."""
        found, waiting, seen = set(), [(text, at)], {text}
        while waiting:
            current, place = waiting.pop()
            names = () if skip and re.search(skip, current) else names_in(current)
            for each in (e for e in _WITH_DIMENSION.finditer(current) if e[1] in names):
                is_dimension = each[0] != each[1]
                if is_dimension or self._is_input(each[1], at):
                    found.add(each[0])
                values = [] if is_dimension else self._values_of([each[1]], place)
                waiting += [value for value in values if value[0] not in seen]
                seen.update(value for value, _ in values)
        return found

    def _is_input(self, name: str, at: Statement) -> bool:
        variable = self.variable(root_of(name), at)
        if name in self.thread_parameters:
            return False
        if variable and (self.is_parameter(variable) or variable.name in self._reassigned):
            return True
        if variable and (variable.value or "constexpr" in variable.type):
            return False
        return not (name in self._template_values or _CONSTANT_NAME.fullmatch(name))

    @functools.cached_property
    def _reassigned(self) -> set[str]:
        changes = re.findall(r"(?:^|; )(\w+) ?[-+*]?=(?!=)", self.function.text)
        counters = {v.name for v in self.variables if v.statement.kind == "loop"}
        return set(changes) - counters

    def is_reassigned(self, text: str) -> bool:
        return not self._reassigned.isdisjoint(names_in(text))

    def is_constant(self, text: str, at: Statement) -> bool:
        return not self.inputs(text, at)

    def grows_with_input(self, text: str, at: Statement) -> bool:
        """False for what cannot exceed a constant or the size of a block."""
        inputs = self.inputs(text, at, skip=r"^[^+]*(?:%|& ?\d)[^+]*$")
        counters = (self.variable(name, at) for name in names_in(text))
        for loop in (v.statement for v in counters if v and v.statement.kind == "loop"):
            inputs |= self.inputs(loop.condition, loop)
        return any(not _WITHIN_A_BLOCK.fullmatch(name) for name in inputs)

    def comes_from(self, pattern: str, text: str, at: Statement) -> bool:
        return any(re.search(pattern, source) for source in self.sources(text, at))
