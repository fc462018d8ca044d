"""Walk a binary file down to the device code in it."""

import mmap
import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gpusleuth.kernels import elf
from gpusleuth.kernels.amd.targets import code_object_arch
from gpusleuth.kernels.containers import archive, bundle, fatbin, offloading
from gpusleuth.kernels.containers.image import Image
from gpusleuth.kernels.malformed import MAX_NESTING, Malformed
from gpusleuth.kernels.sass.targets import cubin_arch

_BUNDLE_MAGICS = (bundle.MAGIC, bundle.COMPRESSED_MAGIC)
_ARCHIVE_MAGICS = (archive.MAGIC, archive.THIN_MAGIC)
_ELF_MAGIC = elf.MAGIC + b"\2\1"
_BITCODE_MAGIC = b"BC\xc0\xde"
_FATBIN_SECTIONS = (".nv_fatbin", "__nv_relfatbin")
_BUNDLE_SECTION_PREFIX = bundle.MAGIC.decode()
_SPIRV_MAGIC = b"\x03\x02\x23\x07"
_DEVICE_BITCODE = re.compile(rb"amdgcn-amd|nvptx64-|__(cuda|hip)Register")
_PTX_TARGET = b"\n.target "
_PTX_HEADER = re.compile(rb"\.version \d+\.\d+\s+\.target +(sm_\w+)[^\0]*")
#: What device code starts with, or holds near its start, among a program's other data.
_MARKS = (fatbin.START, _ELF_MAGIC, *_BUNDLE_MAGICS, offloading.MAGIC, _PTX_TARGET)
_SCAN_BYTES = 1 << 18

#: The archive member that holds an image, or "", and the image.
Found = tuple[str, Image]


def map_file(path: Path) -> memoryview:
    """Mapped, so that the architectures that nobody asked for are never read."""
    with path.open("rb") as file:
        if not path.is_file() or path.stat().st_size == 0:
            return memoryview(file.read())
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def release_pages(data: memoryview) -> None:
    """The pages of a mapped file count as ours until they are handed back."""
    if isinstance(data.obj, mmap.mmap):
        data.obj.madvise(mmap.MADV_DONTNEED)


def is_binary(data: memoryview) -> bool:
    return bytes(data[:24]).startswith(
        (_ELF_MAGIC, fatbin.MAGIC, *_BUNDLE_MAGICS, *_ARCHIVE_MAGICS, offloading.MAGIC)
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
    elif head.startswith(_BITCODE_MAGIC):
        if _DEVICE_BITCODE.search(data):
            yield "", Image("intermediate", "", data)
    else:
        yield from _scan(data, folder, depth)


def _in_bundle_entry(target: str, body: memoryview, folder: Path, depth: int) -> Iterator[Found]:
    if is_binary(body):
        yield from find_images(body, folder, depth + 1)
    elif bytes(body[:4]) in (_BITCODE_MAGIC, _SPIRV_MAGIC) or "spirv" in target:
        yield "", Image("intermediate", target.rpartition("--")[2], body)
    elif ptx := _PTX_HEADER.search(body):
        yield "", Image("ptx", ptx[1].decode(), body)
    elif body:
        raise Malformed(f"its entry for {target} is not a code object")


def _in_elf(file: elf.Elf, folder: Path, depth: int) -> Iterator[Found]:
    if file.machine == elf.MACHINE_CUDA:
        yield "", Image("cubin", cubin_arch(file), file.data)
    elif file.machine == elf.MACHINE_AMDGPU:
        yield "", Image("code-object", code_object_arch(file), file.data)
    elif not file.sections:
        yield from _scan(file.data[len(_ELF_MAGIC) :], folder, depth)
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
        yield from _scan(data, folder, depth)


def _scan(data: memoryview, folder: Path, depth: int) -> Iterator[Found]:
    """For data that holds other things too, such as a cubin stored as an array."""
    end = 0
    for start, mark in _marks_in(data):
        if start < end:
            continue
        if mark == fatbin.START:
            if fatbin.has_plausible_entry(data, start):
                images, end = fatbin.read_one(data, start)
                yield from (("", image) for image in images)
        elif mark == _PTX_TARGET:
            if ptx := _PTX_HEADER.search(data[: start + 32], max(start - 32, 0)):
                whole = _PTX_HEADER.match(data, ptx.start()) or ptx
                end = whole.end()
                yield "", Image("ptx", ptx[1].decode(), data[ptx.start() : end], is_loose=True)
        else:
            found, size = _stored_at(data[start:], mark, folder, depth)
            end = start + size
            yield from ((member, replace(image, is_loose=True)) for member, image in found)


def _marks_in(data: memoryview) -> Iterator[tuple[int, bytes]]:
    for position in range(0, len(data), _SCAN_BYTES):
        # A view has no `find`, and copying it in pieces is faster than a regular expression.
        piece = bytes(data[position : position + _SCAN_BYTES + len(bundle.MAGIC)])
        found = []
        for mark in _MARKS:
            offset = piece.find(mark)
            while 0 <= offset < _SCAN_BYTES:
                found.append((position + offset, mark))
                offset = piece.find(mark, offset + 1)
        yield from sorted(found)


def _stored_at(data: memoryview, mark: bytes, folder: Path, depth: int) -> tuple[list[Found], int]:
    """The images that start here and their size. A magic alone, as a loader holds it, has none."""
    if not _has_header(data, mark):
        return [], 0
    try:
        if mark == _ELF_MAGIC:
            size = elf.Elf(data).size
            return list(find_images(data[:size], folder, depth + 1)), size
        if mark == offloading.MAGIC:
            arch, body, size = offloading.first(data)
            entries = [(arch, body)]
        else:
            entries, size = bundle.first(data)
        return [f for entry in entries for f in _in_bundle_entry(*entry, folder, depth)], size
    except (Malformed, struct.error, LookupError, ValueError):
        return [("", Image("unknown", "", data))], 0


def _has_header(data: memoryview, mark: bytes) -> bool:
    if mark == _ELF_MAGIC:
        return int.from_bytes(data[18:20], "little") in (elf.MACHINE_CUDA, elf.MACHINE_AMDGPU)
    # A small count or version follows each of the other magics.
    size = 2 if mark == bundle.COMPRESSED_MAGIC else 4
    number = int.from_bytes(data[len(mark) : len(mark) + size], "little")
    return 0 < number < (256 if mark == bundle.MAGIC else 8)
