"""Finish a function's listing, whether it came from llvm-objdump or from clang."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import msgspec

from gpusleuth.kernels.amd import instructions as amd
from gpusleuth.kernels.amd.lanes import lane_edges
from gpusleuth.kernels.listing import Listing, Role
from gpusleuth.kernels.symbols import Reference

_PADDING = ("s_nop 0", "s_code_end")


def link(
    texts: Sequence[str],
    addresses: Sequence[int],
    targets: dict[int, tuple[int, ...]],
    references: Mapping[int, Reference],
) -> Listing:
    size = len(texts)
    last_target = max((index for indices in targets.values() for index in indices), default=0)
    while size > last_target + 1 and texts[size - 1] in _PADDING:
        size -= 1
    listing = Listing(
        [amd.parse(text) for text in texts[:size]],
        addresses[:size],
        targets,
        {index: (reference,) for index, reference in references.items()},
        passed_registers=amd.PASSED_REGISTERS,
        lane_registers=amd.VECTOR_REGISTERS,
        find_lane_edges=lane_edges,
        padding=len(texts) - size,
    )
    for index, item in enumerate(listing.instructions):
        if item.form.role is Role.RETURN:
            _link_long_branch(listing, index)
        elif item.form.role is Role.UNKNOWN:
            listing.opaque = f"the registers that {item.form.opcode} uses are not known"
        elif "branch" in item.form.opcode and index not in targets:
            listing.opaque = f"the target of {item.form.opcode} is not in the function"
    listing.fixed_at_entry = amd.KERNEL_INPUTS if is_kernel(listing) else amd.ALL_REGISTERS
    return listing


def is_kernel(listing: Listing) -> bool:
    roles = {item.form.role for item in listing.instructions}
    return Role.RETURN not in roles and any("s_endpgm" in x.text for x in listing.instructions)


def _link_long_branch(listing: Listing, index: int) -> None:
    """A far jump adds a distance to the program counter, and then looks like a return."""
    item = listing.instructions[index]
    for earlier in range(index - 1, max(index - 6, -1), -1):
        written = listing.instructions[earlier].writes
        if earlier in listing.targets and written and written[0] in item.reads:
            listing.targets[index] = listing.targets[earlier]
            form = replace(item.form, role=Role.BRANCH)
            listing.instructions[index] = msgspec.structs.replace(item, form=form)
            return
