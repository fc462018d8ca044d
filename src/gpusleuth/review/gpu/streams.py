"""Work that goes to the wrong stream or the wrong device."""

import dataclasses
import re
from collections.abc import Iterator

from gpusleuth.review.answering.sanitiser import quote
from gpusleuth.review.gpu.comparison import Bug, Change, Side
from gpusleuth.review.gpu.expressions import Width, calls_in
from gpusleuth.review.gpu.launches import launches_in
from gpusleuth.review.gpu.outline import Statement

_DEFAULT = re.compile(
    r"0|NULL|nullptr|\w*Stream(?:Default|Legacy)|.*(?i:default_?(?:cuda)?_?stream).*"
)
_STREAM_TYPE = re.compile(
    r"(?:cuda|hip|gpu)Stream_t|CUstream|stream_(?:view|ref)|(?:CUDA|HIP)Stream"
)
_NAMES_A_STREAM = re.compile(r"(?i)(?<!i|o|f|g)stream(?!_?k\b|ing)")
_TORCH = re.compile(r"\b(?:at|torch|c10)::")
#: Where the stream goes among the arguments. Without it, each uses the default stream.
_STREAM_POSITION = {"MemcpyAsync": 4, "MemsetAsync": 3, "Memcpy2DAsync": 7, "EventRecord": 1}
_HAS_DEFAULT_STREAM = re.compile(r"\b(?:(?:hip)?cub::Device|thrust::|rocprim::|rmm::)")
_ALGORITHM = re.compile(
    r"\b(?:hip)?cub::(Device\w+::\w+) ?\((?! ?(?:nullptr|NULL))"
    r"|\b(thrust::\w+) ?\( ?thrust::device,"
)
_BLOCKING = re.compile(r"\b(?:cuda|hip)(Memcpy|Memset)(?:2D)? ?\(")
_QUEUES = re.compile(rf"(?i)<<<|async|stream|launch|{_TORCH.pattern}")
_SETS_STREAM = re.compile(r"\b\w*(?:[sS]et_?[sS]tream ?\(|StreamGuard\b)")
_SETS_DEVICE = re.compile(
    r"\b\w*(?:(?:CUDA|HIP|Device)Guard\w*|(?i:device_guard)"
    r"|[sS]et_?[dD]evice\w* ?[( ]|device_setter)"
)
_DEVICE_POSITION = {"GetDeviceProperties": 1, "DeviceGetAttribute": 2, "SetDevice": 0}
_UNORDERED = "Nothing orders it with the work on that stream, so it can run too early or too late."


def wrong_stream(change: Change) -> Iterator[Bug]:
    if not change.new.function.is_device:
        yield from [*_lost_streams(change), *change.introduced(_default_stream_uses)][:1]


def _streams_used(side: Side) -> Iterator[tuple[Statement, str, str]]:
    """Each piece of queued work, its name, and its stream."""
    for launch in launches_in(side):
        yield launch.statement, launch.kernel, "".join(launch.settings[3:4]) or "0"
    for statement in side.matching(re.compile("Async|EventRecord")):
        for name, given in calls_in(statement.text):
            position = _STREAM_POSITION.get(re.sub("^(?:cuda|hip)", "", name))
            if position and len(given) >= position:
                yield statement, name, "".join(given[position:]) or "0"


def _algorithms_without_stream(side: Side) -> Iterator[tuple[Statement, str]]:
    """CUB is called twice, and the first call only asks how much memory the second needs."""
    last = {
        found[1] or found[2]: statement
        for statement in side.statements
        if (found := _ALGORITHM.search(statement.text))
    }
    for name, statement in last.items():
        given = dict(calls_in(statement.text)).get(name.rpartition(":")[2])
        # A stream would come after the count.
        width = side.arithmetic(given[-1], statement).width if given else Width.UNKNOWN
        ends_in_count = width != Width.UNKNOWN and not _NAMES_A_STREAM.search(statement.text)
        if ends_in_count or name.startswith("thrust"):
            yield statement, name


def _default_stream_uses(side: Side) -> Iterator[Bug]:
    at_hand = [
        variable.name
        for variable in side.variables
        if (side.is_parameter(variable) and _STREAM_TYPE.search(variable.type))
        or re.search(r"(?i)current\w*stream", variable.value)
    ]
    uses = list(_streams_used(side))
    others = at_hand + [stream for _, _, stream in uses if not _DEFAULT.fullmatch(stream)]
    if not others and not _TORCH.search(side.function.text):
        return
    uses += [(at, name, "0") for at, name in _algorithms_without_stream(side)]
    expected = quote(others[0]) if others else "PyTorch's current stream"
    for statement, name, stream in uses:
        if _DEFAULT.fullmatch(stream):
            yield Bug(
                (statement,),
                f"{quote(name)} goes to the default stream, though this function works on "
                f"{expected}. {_UNORDERED}",
                f"Pass it {expected}.",
                doubtful=bool(others) and not at_hand and "Synchronize" in side.function.text,
            )


def _lost_streams(change: Change) -> Iterator[Bug]:
    before = list(_streams_used(change.old))
    had_none = {name for _, name, stream in before if _DEFAULT.fullmatch(stream)}
    had = {name: stream for _, name, stream in before if name not in had_none}
    for statement, name, stream in _streams_used(change.new):
        if name in had and _DEFAULT.fullmatch(stream):
            yield _moved(statement, name, had[name])
    for gone in change.old.matching(_NAMES_A_STREAM):
        for now in change.replacement(gone):
            if lost := _stream_taken_from(gone, now, change):
                # A blocking call, in a function that queues nothing, is as a rule meant to block.
                is_alone = _BLOCKING.search(now.text) and not _QUEUES.search(
                    change.new.function.text
                )
                yield dataclasses.replace(_moved(now, *lost), doubtful=bool(is_alone))
    for gone in change.dropped(_SETS_STREAM):
        if not change.may_stand_in(gone, "stream|handle") and change.stood_alone(gone):
            yield Bug(
                change.place_of(gone),
                f"Without {quote(gone.text)}, the calls below use whichever stream was set last. "
                "Nothing orders them with the caller's work.",
                "Set the stream before those calls.",
            )


def _stream_taken_from(gone: Statement, now: Statement, change: Change) -> tuple[str, str] | None:
    """The call that lost its stream, and that stream."""
    earlier = dict(calls_in(gone.text))
    for name, given in calls_in(now.text):
        is_blocking = _BLOCKING.match(f"{name}(") and "Synchronize" not in change.new.function.text
        was = earlier.get(f"{name}Async" if is_blocking else name, [])
        streams = [each for each in was if _NAMES_A_STREAM.search(each)]
        if not streams or _DEFAULT.fullmatch(streams[0]):
            continue
        is_replaced = len(was) == len(given) and _DEFAULT.fullmatch(given[was.index(streams[0])])
        # What compiles without the argument has a default for it, unless the callee changed too.
        only_lost_it = given == was[: was.index(streams[0])] and _keeps_its_streams(change)
        is_optional = only_lost_it and streams[0].strip("_") == "stream"
        has_default = is_blocking or is_optional or _HAS_DEFAULT_STREAM.search(now.text)
        is_left_out = len(given) < len(was) or "thrust::device" in given
        if is_replaced or (has_default and is_left_out and not _NAMES_A_STREAM.search(now.text)):
            return name, streams[0]
    if re.search(r"(?i)current\w*stream", gone.text) and re.search(
        r"getDefault\w*Stream", now.text
    ):
        return now.text, gone.text.rpartition("=")[2].strip()
    return None


def _keeps_its_streams(change: Change) -> bool:
    gain = change.around.gain
    has_one = any(_STREAM_TYPE.search(variable.type) for variable in change.new.variables)
    return has_one and gain(_STREAM_TYPE) == 0 and gain(_SETS_STREAM) <= 0


def _moved(statement: Statement, name: str, stream: str) -> Bug:
    return Bug(
        (statement,),
        f"{quote(name)} now goes to the default stream, where it had {quote(stream)}. {_UNORDERED}",
        "Pass the stream again.",
    )


def wrong_device(change: Change) -> Iterator[Bug]:
    yield from [
        *_lost_device_guard(change),
        *_lost_device_argument(change),
        *change.introduced(_device_zero),
    ][:1]


def _lost_device_guard(change: Change) -> Iterator[Bug]:
    is_reworked = (
        len(change.old.statements) - len(change.kept) > 8 or change.around.is_restructuring
    )
    for gone in change.dropped(_SETS_DEVICE):
        is_still_set = any(each.start < gone.start for each in change.new.matching(_SETS_DEVICE))
        if gone not in change.old.function.parameters and not change.may_stand_in(gone, "device"):
            yield Bug(
                change.place_of(gone),
                f"Without {quote(gone.text)}, the code below runs on whichever device is current. "
                "With several GPUs, that need not be the one that holds the data.",
                "Select the data's device before the first allocation or launch.",
                doubtful=is_still_set or is_reworked or "(0)" in gone.text,
            )


def _lost_device_argument(change: Change) -> Iterator[Bug]:
    for gone, now in change.rewritten if not change.new.matching(_SETS_DEVICE) else ():
        earlier = dict(calls_in(gone.text))
        for name, given in calls_in(now.text):
            if re.fullmatch(r"getCurrent\w+Stream", name) and earlier.get(name) and not given:
                yield Bug(
                    (now,),
                    f"{quote(name)} now gives the current device's stream, and no longer that of "
                    f"{quote(earlier[name][0])}. With several GPUs, they can differ.",
                    "Select the data's device first, or name it in the call.",
                )
        if re.search(r"\.(?:device|options)\(\)", gone.text) and _on_any_gpu(now, gone):
            yield Bug(
                (now,),
                "`kCUDA` alone means the current device, where this used that of another tensor. "
                "With several GPUs, they can differ.",
                "Keep the tensor's device, or select it first.",
            )


def _on_any_gpu(now: Statement, gone: Statement) -> bool:
    is_same_value = now.text.partition("=")[0] == gone.text.partition("=")[0]
    is_unnamed = re.search(r"device\(\w*(?:::)?kCUDA\)", now.text) and "kCUDA" not in gone.text
    return is_same_value and bool(is_unnamed)


def _device_zero(side: Side) -> Iterator[Bug]:
    if side.function.name == "main":
        return
    for statement in side.matching(re.compile("Device")):
        for name, given in calls_in(statement.text):
            position = _DEVICE_POSITION.get(re.sub("^(?:cuda|hip)", "", name))
            if position is not None and given[position:] == ["0"]:
                yield Bug(
                    (statement,),
                    f"{quote(name)} is given device 0, whichever device the caller works on. "
                    "With several GPUs, that can be another one than holds the data.",
                    "Pass the data's device, or the current one.",
                )
