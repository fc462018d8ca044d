"""Indices and offsets that overflow 32 bits on a large input."""

import re
from collections import defaultdict
from collections.abc import Iterator

from gpusleuth.review.answering.sanitiser import quote
from gpusleuth.review.gpu.comparison import Bug, Change, Side
from gpusleuth.review.gpu.expressions import (
    Product,
    Variable,
    Width,
    calls_in,
    names_in,
    without_casts,
)
from gpusleuth.review.gpu.outline import Statement

_BLOCK_INDEX = r"[bB]lockIdx|block_id"
_FITS_32_BITS = re.compile(
    r"\bU?INT(?:32)?_MAX\b|numeric_limits ?< ?(?:std::)?u?int(?:32_t)? ?>::max|(?i:32_?bit_?index)"
)
_EXTENT = re.compile(
    r"(?i)stride|offset|numel|num_?(?:items|elem)|n_?elem|total|^(?:index|idx)_?t(?:ype)?$|bytes"
)
_WIDE_ARGUMENT = re.compile(r"(?<=[<,])(?:u?int64_t|size_t)(?=[>,])|,int64_t$|(?<=[aA]ccessor)64")
_NARROW_ARGUMENT = re.compile(r"(?<=[<,])(?:u?int32_t|int)(?=[>,])|(?<=[aA]ccessor)32")
_WRAPS = "On a large input it wraps around, and memory is read or written at the wrong place."


def index_overflow(change: Change) -> Iterator[Bug]:
    # A change that adds a check for the limit narrows on purpose.
    if change.around.gain(_FITS_32_BITS) > 0 and change.new.file.has(_FITS_32_BITS):
        return
    found = [
        *_narrowed_products(change),
        *_narrowed_variables(change),
        *_narrowed_arguments(change),
        *_lost_limit(change),
        *change.introduced(_overflows),
    ]
    yield from sorted(found, key=lambda bug: bug.doubtful)[:1]


def _products(side: Side) -> dict[tuple[str, ...], list[tuple[Product, Statement]]]:
    found = defaultdict(list)
    for statement in side.statements:
        if "*" in statement.text:
            for product in side.arithmetic(statement.text, statement).products:
                factors = (side.original(f, statement) for f in product.factors if f != "1")
                found[tuple(sorted(factors))].append((product, statement))
    return found


def _growing(product: Product, at: Statement, side: Side) -> int:
    return sum(side.grows_with_input(factor, at) for factor in product.factors)


def _is_large(product: Product, at: Statement, side: Side) -> bool:
    """Two sizes, or the block's index and what a block covers."""
    growing = _growing(product, at, side)
    return growing > 1 or (
        growing == 1 and side.comes_from(_BLOCK_INDEX, " ".join(product.factors), at)
    )


def _narrowed_products(change: Change) -> Iterator[Bug]:
    before, found = _products(change.old), []
    for factors, uses in _products(change.new).items():
        earlier = [product for product, _ in before.get(factors, ())]
        wide = [product for product in earlier if product.width in (Width.CHOSEN, Width.WIDE)]
        narrow = [(product, at) for product, at in uses if product.width < Width.CHOSEN]
        if not wide or len(narrow) <= len(earlier) - len(wide):
            continue
        lost_cast = any(product.has_cast for product in wide)
        for product, at in narrow:
            lost_width = any(_was_narrowed(name, at, change) for name in product.factors)
            is_known = (
                product.width == Width.NARROW or lost_width or (lost_cast and not product.has_cast)
            )
            grows = _growing(product, at, change.new)
            if is_known and (_is_large(product, at, change.new) or (lost_cast and grows)):
                found.append((at in change.kept, -grows, at.start, product, at))
    for *_, product, at in sorted(found, key=lambda entry: entry[:3]):
        names = names_in(" ".join(product.factors))
        declarations = filter(None, (change.new.variable(name, at) for name in names))
        yield Bug(
            (at, *(variable.statement for variable in declarations)),
            f"{quote(product.text)} is now multiplied in 32 bits, where it had a "
            f"wider type. {_WRAPS}",
            "Keep a factor in 64 bits, as with `static_cast<int64_t>(a) * b`.",
        )


def _was_narrowed(name: str, at: Statement, change: Change) -> bool:
    now = change.new.variable(name, at)
    earlier = [change.old.width(each) for each in change.old.variables if each.name == name]
    return bool(now and change.new.width(now) == Width.NARROW and set(earlier) == {Width.WIDE})


def _narrowed_variables(change: Change) -> Iterator[Bug]:
    before = defaultdict(list)
    for variable in change.old.variables:
        before[variable.name].append(variable)
    for variable in change.new.variables:
        earlier = before[variable.name]
        widths = {change.old.width(each) for each in earlier}
        if not earlier or Width.NARROW in widths or change.new.width(variable) != Width.NARROW:
            continue
        is_same = without_casts(variable.value) in (without_casts(v.value) for v in earlier)
        if not is_same and _spanning_product(variable, change.new):
            yield Bug(
                (variable.statement,),
                f"{quote(variable.name)} is now computed in 32 bits, where it was "
                f"{quote(earlier[0].value)}. {_WRAPS}",
                "Compute it in 64 bits.",
                doubtful=Width.WIDE not in widths and "global" not in earlier[0].value.lower(),
            )
        was_wide = widths <= {Width.CHOSEN, Width.WIDE} and "auto" not in variable.type
        if is_same and was_wide and _holds_an_extent(variable, change.new):
            was, now = (_bare_type(each) for each in (earlier[0], variable))
            was, now = ("64 bits", "32 bits") if was == now else (quote(was), quote(now))
            yield Bug(
                (variable.statement,),
                f"{quote(variable.name)} is narrowed from {was} to {now}, though it grows with "
                f"the input. {_WRAPS}",
                "Keep the wider type, or check before the launch that the input fits in 32 bits.",
            )


def _narrowed_arguments(change: Change) -> Iterator[Bug]:
    """Index types that are handed to a kernel or an accessor, and bounds tested by adding."""
    for gone, now in change.rewritten:
        narrowed = _WIDE_ARGUMENT.sub("", gone.spelling) == _NARROW_ARGUMENT.sub("", now.spelling)
        is_indexing = now.kind == "loop" or re.search(r"(?i)<<<|accessor|kernel|launch", now.text)
        if narrowed and is_indexing and gone.spelling != now.spelling:
            yield Bug(
                (now,),
                f"{quote(now.text)} now indexes with 32 bits, where it had 64. {_WRAPS}",
                "Keep 64 bits, or check first that the input fits in 32.",
            )
        is_test = gone.kind == now.kind != "plain" and re.search(r"[<>]=? ", now.condition)
        is_alike = sorted(names_in(gone.condition)) == sorted(names_in(now.condition))
        was, adds = (
            {sign for sign in "+-" if f" {sign} " in each.condition} for each in (gone, now)
        )
        if is_test and is_alike and (was, adds) == ({"-"}, {"+"}) and _EXTENT.search(now.text):
            yield Bug(
                (now,),
                f"The sum in {quote(now.condition)} overflows when the offset is near its type's "
                "limit, and the test then lets an access past the end through.",
                f"Subtract instead, as {quote(gone.condition)} did.",
            )


def _bare_type(variable: Variable) -> str:
    return re.sub(r"\b(?:const|static)\b", "", variable.type).strip()


def _holds_an_extent(variable: Variable, side: Side) -> bool:
    at = variable.statement
    if "constexpr" in variable.type:
        return False
    if at.kind == "loop":
        bound = side.arithmetic(at.condition, at).width
        return side.comes_from(_BLOCK_INDEX, at.text, at) or (
            side.function.is_device
            and bound == Width.WIDE
            and not side.is_constant(at.condition, at)
        )
    if not variable.value:
        is_count = side.function.is_kernel and variable.name.lower() in ("n", "size", "count")
        return is_count or bool(_EXTENT.search(variable.name))
    bounds = next((given for name, given in calls_in(variable.value) if name == "min"), [])
    fits = any(side.arithmetic(bound, at).width == Width.NARROW for bound in bounds)
    if (fits and "*" not in variable.value) or not side.grows_with_input(variable.value, at):
        return False
    products = side.arithmetic(variable.value, at).products
    is_named = _EXTENT.search(f"{variable.name} {variable.value}")
    return bool(is_named) or any(_is_large(product, at, side) for product in products)


def _lost_limit(change: Change) -> Iterator[Bug]:
    if any(change.new.width(v) >= Width.CHOSEN for v in _retyped(change)):
        return
    for gone in change.dropped(_FITS_32_BITS):
        is_check = gone.kind == "if" or re.search(r"(?i)assert|check|expects", gone.text)
        if is_check and re.search(r"[<>]=? |32_?[bB]it", gone.text):
            yield Bug(
                change.place_of(gone),
                f"This removes {quote(gone.text)}, which kept inputs that are too large for "
                "32-bit indices away from this code.",
                "Keep the check, or index with 64 bits.",
                doubtful=change.around.gain(re.compile("int64_t|size_t")) > 0,
            )


def _retyped(change: Change) -> list[Variable]:
    return [variable for variable in change.new.variables if variable.statement not in change.kept]


def _overflows(side: Side) -> Iterator[Bug]:
    """The code itself shows that sizes may pass 32 bits, by a 64-bit variable or bound."""
    if not side.function.is_device:
        return
    # A function gets one comment, and an offset is the likeliest to be large.
    for variable in sorted(side.variables, key=lambda each: not _EXTENT.search(each.name)):
        at = variable.statement
        if not (product := _spanning_product(variable, side)):
            continue
        multiplied = quote(product.text)
        fix = "Widen a factor first, as with `static_cast<int64_t>(a) * b`"
        if side.width(variable) == Width.WIDE:
            problem = f"{multiplied} is multiplied in 32 bits, and only then widened for"
            yield Bug((at,), f"{problem} {quote(variable.name)}. {_WRAPS}", f"{fix}.")
        elif side.width(variable) == Width.NARROW and (bound := _wide_bound(variable, side)):
            problem = f"{quote(variable.name)} has 32 bits, but counts up to the 64-bit"
            yield Bug((at,), f"{problem} {quote(bound)}. {_WRAPS}", f"{fix}, and keep 64 bits.")
    yield from _late_casts(side)
    yield from _narrow_subscripts(side)


def _late_casts(side: Side) -> Iterator[Bug]:
    for at in side.matching(re.compile(r"\*.*\)")):
        for product in side.arithmetic(at.text, at).widened:
            if _spans_the_input(product, at, side):
                yield Bug(
                    (at,),
                    f"{quote(product.text)} is multiplied in 32 bits, and only then cast. {_WRAPS}",
                    "Cast a factor, as with `static_cast<int64_t>(a) * b`.",
                )


def _spanning_product(variable: Variable, side: Side) -> Product | None:
    at = variable.statement
    products = side.arithmetic(variable.value, at).products
    spans = (p for p in products if p.width == Width.NARROW and _spans_the_input(p, at, side))
    return next(spans, None)


def _spans_the_input(product: Product, at: Statement, side: Side) -> bool:
    """A grid's y and z stop at 65,535, so times a block's size they still fit."""
    text = " ".join(product.factors)
    along_x = side.comes_from(r"[bB]lockIdx[._]x", text, at) and _growing(product, at, side) > 0
    is_block_sized = re.search(r"[bB]lockDim[._]x", text)
    return bool(along_x and is_block_sized) or (
        _growing(product, at, side) > 1 and side.comes_from(_BLOCK_INDEX, text, at)
    )


def _wide_bound(variable: Variable, side: Side) -> str | None:
    for found in re.finditer(
        rf"\b{variable.name} ?(?:<|>=) ?(\w+)\b(?! ?[/(.])", side.function.text
    ):
        bound = side.variable(found[1], variable.statement)
        if bound and side.is_parameter(bound) and side.width(bound) == Width.WIDE:
            return bound.name
    return None


def _narrow_subscripts(side: Side) -> Iterator[Bug]:
    """Most kernels index with `int` and are never given that much, so this is only a note."""
    for uses in _products(side).values() if side.function.is_kernel else ():
        product, at = uses[0]
        is_offset = product.width == Width.NARROW and _growing(product, at, side) > 1
        if is_offset and _spans_the_input(product, at, side):
            yield Bug(
                (at,),
                f"{quote(product.text)} multiplies two sizes in 32 bits. {_WRAPS}",
                "Widen a factor first, unless the caller limits the input's size.",
                doubtful=True,
            )
