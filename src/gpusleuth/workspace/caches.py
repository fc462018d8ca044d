"""Empty caches of compiled code for each build, so that none answers for another commit."""

import contextlib
import glob
import os
from collections.abc import Collection, Iterable
from pathlib import Path

from gpusleuth import storage

#: Each variable that places a cache of compiled code, with its folder inside a build's own cache.
VARIABLES = {
    "XDG_CACHE_HOME": "",
    "TRITON_CACHE_DIR": "triton",
    "TORCHINDUCTOR_CACHE_DIR": "torchinductor",
    "TORCH_EXTENSIONS_DIR": "torch_extensions",
    "PYTORCH_KERNEL_CACHE_PATH": "torch_kernels",
    "CUDA_CACHE_PATH": "cuda",
    "OPTIX_CACHE_PATH": "optix",
    "MIOPEN_CUSTOM_CACHE_DIR": "miopen",
    "AMD_COMGR_CACHE_DIR": "comgr",
    "ROCFFT_RTC_CACHE_PATH": "rocfft/kernels.db",
    "POCL_CACHE_DIR": "pocl",
    "CUPY_CACHE_DIR": "cupy",
    "NUMBA_CACHE_DIR": "numba",
    "PYCUDA_CACHE_DIR": "pycuda",
    "VLLM_CACHE_ROOT": "vllm",
    "TILELANG_CACHE_DIR": "tilelang",
    "WARP_CACHE_PATH": "warp",
    "SYCL_CACHE_DIR": "sycl",
    "NEO_CACHE_DIR": "neo",
    "MESA_SHADER_CACHE_DIR": "mesa",
}
#: Setting one of these turns its cache on, so it is moved only where the user has set it.
_OPT_IN = {"JAX_COMPILATION_CACHE_DIR": "jax"}

#: Folders of `XDG_CACHE_HOME` that hold what was fetched, and stay shared.
DOWNLOADS = (
    *("pip", "pip-tools", "uv", "pypoetry", "pdm", "hatch", "virtualenv", "rattler", "conda"),
    *("huggingface", "torch/hub", "modelscope", "kagglehub", "whisper", "clip", "vllm/assets"),
    *("bazelisk", "vcpkg", "CPM", "yarn", "pnpm", "node-gyp", "ms-playwright", "pre-commit"),
)
#: Those of compiler caches, which go by content. Only a fresh build does without them.
COMPILER_CACHES = ("ccache", "sccache", "buildcache", "bazel", "go-build")

#: These reach a compiler cache even where the project calls it by name.
BYPASS = {"CCACHE_DISABLE": "1", "SCCACHE_RECACHE": "1", "BUILDCACHE_DISABLE": "true"}

SUFFIX = "-caches"


def beside(prefix: Path) -> Path:
    """The folder of a build's caches. It is named after the prefix, so it is ours as well."""
    return prefix.with_name(prefix.name + SUFFIX)


def variables(folder: Path) -> dict[str, str]:
    opted_in = {name: inner for name, inner in _OPT_IN.items() if os.environ.get(name)}
    return {name: str(folder / inner) for name, inner in (VARIABLES | opted_in).items()}


def users_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()


def empty(folder: Path, *, fresh: bool) -> None:
    """What stays shared is linked, since a variable would override the tool's own settings."""
    storage.remove(folder)
    for inner in VARIABLES.values():
        # Some libraries do without a cache, or fail, where its folder is missing.
        (folder / inner.removesuffix("kernels.db")).mkdir(parents=True, exist_ok=True)
    for name in DOWNLOADS if fresh else (*DOWNLOADS, *COMPILER_CACHES):
        shared = users_folder() / name
        if not shared.is_dir():
            shared = storage.home() / "downloads" / name
            shared.mkdir(parents=True, exist_ok=True)
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).symlink_to(shared)


def home_without(hidden: Collection[Path], folder: Path) -> Path:
    """A home in `folder` that links to all of the user's, except that `hidden` are empty."""
    home = folder / "home"
    for cache in hidden:
        theirs, ours = Path.home(), home
        for name in cache.relative_to(Path.home()).parts:
            if ours.is_symlink() or not ours.exists():
                ours.unlink(missing_ok=True)
                ours.mkdir()
                for entry in theirs.iterdir():
                    (ours / entry.name).symlink_to(entry)
            theirs, ours = theirs / name, ours / name
        if ours.is_symlink():
            ours.unlink()
        ours.mkdir(exist_ok=True)
    return home


def as_shell(folder: str) -> list[str]:
    """Lines that empty the caches and use them. `folder` is a shell word."""
    shared = " ".join((*DOWNLOADS, *COMPILER_CACHES))
    theirs = '"${XDG_CACHE_HOME:-$HOME/.cache}/$name"'
    inner = variables(Path("$XDG_CACHE_HOME"))
    del inner["XDG_CACHE_HOME"]
    return [
        f"rm -rf {folder} && mkdir -p {folder}/torch {folder}/vllm {folder}/rocfft",
        f"for name in {shared}; do [ ! -d {theirs} ] || ln -s {theirs} {folder}/$name; done",
        f"export XDG_CACHE_HOME={folder}",
        *(f'export {name}="{value}"' for name, value in inner.items()),
    ]


def drop_outdated_bytecode(changed: Iterable[Path]) -> None:
    """Python knows a source by its size and its time in whole seconds, which two commits can share.

    Only bytecode from the second of the checkout can be mistaken, and that was made by this run.
    """
    for source in changed:
        if source.suffix != ".py":
            continue
        for compiled in (source.parent / "__pycache__").glob(f"{glob.escape(source.stem)}.*.pyc"):
            with contextlib.suppress(FileNotFoundError):
                if compiled.stat().st_mtime >= int(source.stat().st_mtime):
                    compiled.unlink()
