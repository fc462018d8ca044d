"""Judge a change in occupancy."""

from typing import NamedTuple

from gpusleuth.diff.result import Effect
from gpusleuth.kernels import occupancy
from gpusleuth.kernels.model import Function
from gpusleuth.kernels.resources import Resources

#: At or below this percentage, few warps are left to hide latency, and a smaller fall matters.
_LOW = 50
_CLEARLY_MORE_REGISTERS = 1.25
_CLEAR_FALL, _CLEAR_FALL_WHEN_SLIGHT = 0.8, 0.7


class OccupancyChange(NamedTuple):
    effect: Effect
    why: str
    #: The share of the higher figure that the lower one lacks.
    size: float


def occupancy_change(before: Function, after: Function) -> OccupancyChange | None:
    old, new = before.resources, after.resources
    is_unbounded = old.block_size == new.block_size == occupancy.LARGEST_BLOCK and new.wave_size
    if is_unbounded and not after.is_launch_known:
        # AMD's compiler states this bound when the source has none, so blocks may be smaller.
        usual = occupancy.Launch(occupancy.ASSUMED_BLOCK_SIZE)
        smaller = (occupancy.at_launch(f.module.arch, f.resources, usual) for f in (before, after))
        changes = filter(None, [_change(old, new), _change(*smaller)])
        return min(changes, key=lambda change: change.effect == "unclear", default=None)
    return _change(old, new)


def _change(old: Resources, new: Resources) -> OccupancyChange | None:
    if old.occupancy is None or new.occupancy is None or old.occupancy == new.occupancy:
        return None
    fell = new.occupancy < old.occupancy
    low, high = sorted((old.occupancy, new.occupancy))
    # A few registers come and go with any edit, but shared memory and blocks are chosen.
    by_registers = "registers" in ((new if fell else old).limited_by or "")
    fewer, more = sorted((old.registers or 0, new.registers or 0))
    is_slight = by_registers and (low > _LOW or more < fewer * _CLEARLY_MORE_REGISTERS)
    share = _CLEAR_FALL_WHEN_SLIGHT if is_slight else _CLEAR_FALL
    effect: Effect = "unclear" if low > high * share else "worse" if fell else "better"
    why = (
        f"occupancy {'fell' if fell else 'rose'} from {old.occupancy:g}% to {new.occupancy:g}% "
        f"with blocks of {_figure(old.block_size, new.block_size)} threads"
    )
    if limit := (new if fell else old).limited_by:
        amounts = {
            "registers": f" ({_figure(old.registers, new.registers)})",
            "scalar registers": f" ({_figure(old.scalar_registers, new.scalar_registers)})",
            "shared memory": f" ({_figure(_shared(old), _shared(new))} bytes)",
        }
        why += f"; it {'is' if fell else 'was'} limited by {limit}{amounts.get(limit, '')}"
    return OccupancyChange(effect, why, 1 - low / high)


def _shared(resources: Resources) -> int:
    return (resources.shared_memory or 0) + (resources.dynamic_shared or 0)


def _figure(old: int | None, new: int | None) -> str:
    return " → ".join(f"{value or 0:,}" for value in dict.fromkeys((old, new)))
