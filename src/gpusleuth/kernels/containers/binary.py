"""Walk a binary file down to the device code in it."""

import mmap
from collections.abc import Iterator
from pathlib import Path

from gpusleuth.kernels import elf
from gpusleuth.kernels.amd.targets import code_object_arch
from gpusleuth.kernels.containers import archive, bundle, fatbin
from gpusleuth.kernels.containers.image import Image
from gpusleuth.kernels.malformed import MAX_NESTING, Malformed
from gpusleuth.kernels.sass.targets import cubin_arch

_BUNDLE_MAGICS = (bundle.MAGIC, bundle.COMPRESSED_MAGIC)
_ARCHIVE_MAGICS = (archive.MAGIC, archive.THIN_MAGIC)
_ELF_MAGIC = elf.MAGIC + b"\2\1"
_BITCODE_MAGIC = b"BC\xc0\xde"
_FATBIN_SECTIONS = (".nv_fatbin", "__nv_relfatbin")
_BUNDLE_SECTION_PREFIX = bundle.MAGIC.decode()

#: The archive member that holds an image, or "", and the image.
Found = tuple[str, Image]


def map_file(path: Path) -> memoryview:
    """Mapped, so that the architectures that nobody asked for are never read."""
    with path.open("rb") as file:
        if not path.is_file() or path.stat().st_size == 0:
            return memoryview(file.read())
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def is_binary(data: memoryview) -> bool:
    return bytes(data[:24]).startswith(
        (_ELF_MAGIC, fatbin.MAGIC, *_BUNDLE_MAGICS, *_ARCHIVE_MAGICS)
    )


def find_images(data: memoryview, folder: Path, depth: int = 0) -> Iterator[Found]:
    """`folder` is where the members of a thin archive are looked for."""
    if depth > MAX_NESTING:
        raise Malformed(f"its containers are nested more than {MAX_NESTING} deep")
    head = bytes(data[:24])
    if head.startswith(_ARCHIVE_MAGICS):
        for name, body in archive.members(data):
            member = map_file(folder / name) if body is None else body
            for inner, image in find_images(member, folder, depth + 1):
                yield f"{name}/{inner}".rstrip("/"), image
    elif head.startswith(fatbin.MAGIC):
        yield from (("", image) for image in fatbin.read_all(data))
    elif head.startswith(_BUNDLE_MAGICS):
        for target, body in bundle.entries(data):
            yield from _in_bundle_entry(target, body, folder, depth)
    elif head.startswith(_ELF_MAGIC):
        yield from _in_elf(elf.Elf(data), folder, depth)


def _in_bundle_entry(target: str, body: memoryview, folder: Path, depth: int) -> Iterator[Found]:
    if is_binary(body):
        yield from find_images(body, folder, depth + 1)
    elif body[:4] == _BITCODE_MAGIC or "spirv" in target:
        yield "", Image("intermediate", target.rpartition("--")[2], body)
    elif body:
        raise Malformed(f"its entry for {target} is not a code object")


def _in_elf(file: elf.Elf, folder: Path, depth: int) -> Iterator[Found]:
    if file.machine == elf.MACHINE_CUDA:
        yield "", Image("cubin", cubin_arch(file), file.data)
    elif file.machine == elf.MACHINE_AMDGPU:
        yield "", Image("code-object", code_object_arch(file), file.data)
    elif not file.sections:
        yield from (("", image) for image in fatbin.scan(file.data))
    else:
        for section in file.sections:
            yield from _in_host_section(section, file.contents(section), folder, depth)


def _in_host_section(
    section: elf.Section, data: memoryview, folder: Path, depth: int
) -> Iterator[Found]:
    if section.name in _FATBIN_SECTIONS:
        yield from (("", image) for image in fatbin.read_all(data))
    elif section.name == ".hip_fatbin":
        for target, body in bundle.entries(data):
            yield from _in_bundle_entry(target, body, folder, depth)
    elif section.name.startswith(_BUNDLE_SECTION_PREFIX):
        target = section.name.removeprefix(_BUNDLE_SECTION_PREFIX)
        if not target.startswith("host-"):
            yield from _in_bundle_entry(target, data, folder, depth)
    elif not section.flags & elf.EXECUTABLE and not section.name.startswith(".debug"):
        yield from (("", image) for image in fatbin.scan(data))
