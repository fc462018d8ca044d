"""The device code of one file or folder, by architecture, unpacked only on request.

Readers are imported where they are used: all of them together would double the start-up time.
"""

import codecs
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gpusleuth.errors import InputError
from gpusleuth.kernels.architectures import is_meant, is_member, run_by
from gpusleuth.kernels.containers import binary
from gpusleuth.kernels.containers.image import Image, Kind
from gpusleuth.kernels.malformed import Malformed, check_size, reading
from gpusleuth.kernels.model import Module, digest
from gpusleuth.kernels.resources import Isa
from gpusleuth.kernels.sass import nvdisasm
from gpusleuth.kernels.sass.cubin import Cubin

#: In a folder, only these are read as text, so that notes and logs which quote code are not.
_TEXT_SUFFIXES = {".ptx", ".sass", ".s", ".asm", ".amdgcn", ".isa", ".dis", ".dump", ".lst", ".txt"}
#: In a folder, these may not be passed over as holding no device code.
_DEVICE_SUFFIXES = {".cubin", ".fatbin", ".hsaco", ".ptx"}
#: In a folder, these may hold device code in a form that has no reader.
_UNREADABLE_SUFFIX = re.compile(
    r"\.(kpack|spv|ltoir|optixir|whl|zip|tgz|conda|deb|rpm"
    r"|(cubin|fatbin|hsaco|co|ptx|o|a|so[.\d]*|tar)\.(gz|xz|zst|bz2|lz4))$"
)
_ISA_OF_KIND: dict[str, Isa] = {"cubin": "sass", "ptx": "ptx", "code-object": "amdgcn"}


class Target(NamedTuple):
    isa: Isa
    arch: str


@dataclass(frozen=True)
class _Packed:
    path: Path
    origin: str
    image: Image


class Skipped(NamedTuple):
    """Device content that is not compared. `content` tells whether the other side has the same."""

    path: str
    what: str
    content: bytes


class Inventory:
    """With `ptx`, PTX takes the place of NVIDIA machine code. `gpus` narrows it to their code."""

    def __init__(self, path: Path, *, ptx: bool = False, gpus: Sequence[str] = ()) -> None:
        self.path = path
        self._wants_ptx = ptx
        self._entries: dict[Target, list[_Packed | Module]] = defaultdict(list)
        self._gpus = gpus
        #: Before narrowing.
        self.architectures: set[str] = set()
        #: Those of `gpus` that have code here.
        self.served: set[str] = set()
        self.skipped: list[Skipped] = []
        #: PTX beside the machine code of its own architecture, which stands for it.
        self.spare_ptx: list[Image] = []
        self._has_intermediate = False
        if path.is_dir():
            for file in _files_under(path):
                self._add_file(file, file.relative_to(path).as_posix())
        elif path.exists():
            self._add_file(path, "")
        else:
            raise InputError(f"{path} does not exist.", "Give two files or two folders.")

    @property
    def targets(self) -> list[Target]:
        return list(self._entries)

    def rename_target(self, old: Target, new: Target) -> None:
        self._entries[new] += self._entries.pop(old)

    def require_disassembler(self, target: Target) -> None:
        is_binary = any(isinstance(entry, _Packed) for entry in self._entries.get(target, ()))
        if is_binary and target.isa == "sass":
            nvdisasm.require_support(target.arch)
        elif is_binary and target.isa == "amdgcn":
            from gpusleuth.kernels.amd import objdump

            objdump.require_support(target.arch)

    def load(self, target: Target, decoder: nvdisasm.Decoder) -> list[Module]:
        modules: list[Module] = []
        for entry in self._entries.get(target, ()):
            if isinstance(entry, Module):
                modules.append(entry)
                continue
            try:
                with reading(str(entry.path)):
                    unpacked = _unpack(entry, decoder)
            except InputError:
                if not entry.image.is_loose:
                    raise
                self._skip(entry, f"data that looks like {target.arch} code, but cannot be read")
                continue
            if entry.image.compression:
                binary.release_pages(entry.image.stored)
            for module in unpacked:
                module.facets["packaging"] = entry.image.compression, len(entry.image.stored)
                modules.append(module)
        return modules

    def drop_equal_ptx(self, other: "Inventory") -> None:
        """PTX is slow to read, so what both sides carry for newer GPUs is compared as bytes."""
        if self._gpus or self._wants_ptx:
            return
        for target in set(self.targets) & set(other.targets):
            ours, theirs = self._entries[target], other._entries[target]
            if all(map(_is_ptx_beside_cubins, [*ours, *theirs])):
                contents = [
                    [digest(e.image.stored) for e in entries if isinstance(e, _Packed)]
                    for entries in (ours, theirs)
                ]
                if contents[0] == contents[1]:
                    del self._entries[target], other._entries[target]

    def _add_file(self, path: Path, origin: str) -> None:
        data = binary.map_file(path)
        with reading(str(path)):
            is_text = not origin or path.suffix.lower() in _TEXT_SUFFIXES | _DEVICE_SUFFIXES
            if origin and (suffix := _UNREADABLE_SUFFIX.search(path.name)):
                image = Image("unknown", "", data)
                self._skip(_Packed(path, origin, image), f"a {suffix[0]} file")
            elif binary.is_binary(data) or (not is_text and b"\0" in bytes(data[:1024])):
                for member, image in binary.find_images(data, path.parent):
                    self._add_image(_Packed(path, f"{origin}:{member}".strip(":"), image))
                binary.release_pages(data)
            elif is_text:
                is_listing = self._add_text(data, origin)
                if origin and not is_listing and path.suffix in _DEVICE_SUFFIXES:
                    raise Malformed("it is empty, or not what its name says")

    def _add_image(self, packed: _Packed) -> None:
        image = packed.image
        target = f" for {image.arch}" if image.arch else ""
        if image.kind in ("intermediate", "unknown"):
            self._has_intermediate |= image.kind == "intermediate"
            # IR is compiled for whichever GPU the link step names.
            what = "compiler IR" if image.kind == "intermediate" else "code in an unknown format"
            self._skip(packed, what + target)
            return
        alternatives: Set[tuple[Kind, str]] = image.alternatives or {(image.kind, image.arch)}
        if self._wants_ptx and image.kind == "cubin":
            has_ptx = any(kind == "ptx" for kind, _ in alternatives)
            if not has_ptx and (not self._gpus or self._gpus_meant(image.arch)):
                self._skip(packed, f"machine code{target} with no PTX beside it")
            return
        if self._wants_ptx:
            alternatives = {(kind, arch) for kind, arch in alternatives if kind != "cubin"}
        self.architectures.add(image.arch)
        runners = {gpu for gpu in self._gpus if _runs(gpu, image, alternatives)}
        self.served |= runners
        is_spare = image.kind == "ptx" and ("cubin", image.arch) in alternatives
        if runners or not (self._gpus or is_spare):
            self._entries[Target(_ISA_OF_KIND[image.kind], image.arch)].append(packed)
        elif not self._gpus:
            self.spare_ptx.append(image)

    def _gpus_meant(self, arch: str) -> set[str]:
        return {gpu for gpu in self._gpus if is_meant(gpu, arch)}

    def _skip(self, packed: _Packed, what: str) -> None:
        member = packed.origin.partition(":")[2] if self.path.is_dir() else packed.origin
        path = f"{packed.path}:{member}" if member else str(packed.path)
        self.skipped.append(Skipped(path, what, digest(packed.image.stored)))

    def _add_text(self, data: memoryview, origin: str) -> bool:
        """Whether it is a listing."""
        check_size(len(data))
        text = _as_text(data)
        read = _reader_for(text, wants_ptx=self._wants_ptx)
        spelling = digest(data)
        for module in read(text, origin) if read else ():
            module.facets["formatting"] = spelling
            self.architectures.add(module.arch)
            self.served |= self._gpus_meant(module.arch)
            if not self._gpus or self._gpus_meant(module.arch):
                self._entries[Target(module.isa, module.arch)].append(module)
        return read is not None

    def require_code(self) -> None:
        if self.architectures:
            return
        if self._has_intermediate:
            raise InputError(
                f"{self.path} holds no device code, only compiler IR that waits for the link step.",
                "Compare the linked programs, or build without -dlto or -fgpu-rdc.",
            )
        raise InputError(f"{self.path} holds no {self._wanted()}.", self._remedy())

    def _wanted(self) -> str:
        return "PTX, the device code that --ptx compares" if self._wants_ptx else "device code"

    def _remedy(self) -> str:
        start = bytes(binary.map_file(self.path)[:2]) if self.path.is_file() else b""
        if start in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            return "It is UTF-16 text: save it as UTF-8."
        if self._wants_ptx:
            return "Leave out --ptx, or embed PTX: nvcc -gencode arch=compute_90,code=compute_90."
        return (
            "Give a cubin, fatbin, code object, offload bundle, a host binary or archive that "
            "embeds one, PTX, or a listing from cuobjdump, nvdisasm, llvm-objdump or clang -S."
        )


def _runs(gpu: str, image: Image, alternatives: Set[tuple[Kind, str]]) -> bool:
    if image.kind == "code-object":
        processor = image.arch.partition(":")[0]
        return is_meant(gpu, image.arch) or is_member(gpu, processor)
    if image.kind == "cubin" and is_meant(gpu, image.arch):
        return True
    return run_by(gpu, alternatives) == (image.kind, image.arch)


def _is_ptx_beside_cubins(entry: _Packed | Module) -> bool:
    if isinstance(entry, Module) or entry.image.kind != "ptx":
        return False
    return any(kind == "cubin" for kind, _ in entry.image.alternatives)


def _unpack(packed: _Packed, decoder: nvdisasm.Decoder) -> Sequence[Module]:
    image, data = packed.image, packed.image.unpack()
    if image.kind == "cubin":
        return [Cubin(data, image.arch, packed.origin, decoder)]
    if image.kind == "code-object":
        from gpusleuth.kernels.amd.code_object import CodeObject

        return [CodeObject(data, image.arch, packed.origin)]
    from gpusleuth.kernels.ptx import module as ptx_module

    return list(ptx_module.read(_as_text(data).rstrip("\0"), packed.origin))


def _reader_for(text: str, *, wants_ptx: bool) -> Callable[[str, str], Iterator[Module]] | None:
    from gpusleuth.kernels.amd import assembly, objdump
    from gpusleuth.kernels.ptx import module as ptx_module
    from gpusleuth.kernels.sass import text as sass_text

    readers = [*([] if wants_ptx else [sass_text]), assembly, objdump, ptx_module]
    return next((reader.read for reader in readers if reader.SIGNATURE.search(text)), None)


def _as_text(data: memoryview) -> str:
    return str(data, "utf-8-sig", errors="replace").replace("\r\n", "\n")


def _files_under(folder: Path) -> Iterator[Path]:
    """A link to a file in the same folder, such as libfoo.so, would count its kernels twice."""
    root = folder.resolve()
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(set(folders) - {".git"})
        for path in (Path(parent, name) for name in sorted(names)):
            if path.is_file() and not (path.is_symlink() and path.resolve().is_relative_to(root)):
                yield path
