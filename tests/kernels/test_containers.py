import struct

import pytest
import zstandard
from kernels.building import MIXED_HIP, code_object, cubin, hip, nvcc, run, saved, statuses

from gpusleuth.diff.files import diff_files, kernel_resources
from gpusleuth.errors import InputError

pytestmark = pytest.mark.needs(
    "nvcc", "nvdisasm", "g++", "clang-19", "clang-offload-bundler-19", "llvm-objdump"
)

SCALE = (
    "static __global__ void scale(float* x) { x[threadIdx.x] *= 3; }\nvoid* keep = (void*)scale;"
)
TRIPLED = SCALE.replace("*= 3", "*= 5")


def host_object(source):
    return nvcc(source, "-c", "-arch=sm_90", "-Xcompiler=-fPIC")


def archive(*members, flags="rc"):
    path = saved(b"", "libk.a")
    path.unlink()
    for name, member in members:
        path.with_name(name).write_bytes(member.read_bytes())
    run("ar", flags, path.name, *(name for name, _ in members), cwd=path.parent)
    return path


@pytest.mark.parametrize(("mode", "flag"), [("size", 0x8000), ("speed", 0x2000)])
def test_compressed_fatbins_hold_the_same_code(mode, flag):
    packed = nvcc(
        SCALE, "-fatbin", "-arch=sm_90", "-Xfatbin=-compress-all", f"-compress-mode={mode}"
    )
    assert struct.unpack_from("<Q", packed.read_bytes(), 16 + 40)[0] & flag
    assert diff_files(cubin(SCALE), packed).status == "noise"
    assert diff_files(cubin(TRIPLED), packed).status == "changed"


def test_a_library_is_read_like_its_object():
    library = saved(b"", "libk.so")
    run("g++", "-shared", host_object(SCALE), "-o", library)
    assert diff_files(host_object(SCALE), library).status == "identical"
    assert statuses(diff_files(host_object(TRIPLED), library)) == {"scale": "changed"}


@pytest.mark.parametrize("flags", ["rc", "rcT"])
def test_members_of_an_archive_may_share_a_kernel_name(flags):
    one, other = host_object(SCALE), host_object(TRIPLED)
    long_name = "a_member_with_a_long_name.o"
    before = archive(("a.o", one), (long_name, other), flags=flags)
    assert diff_files(before, archive((long_name, other), ("a.o", one))).status == "noise"
    swapped = diff_files(before, archive(("a.o", other), (long_name, one)))
    assert [(k.file, k.status) for k in swapped.kernels] == [
        ("a.o", "changed"),
        (long_name, "changed"),
    ]


def test_fatbins_in_a_data_section_are_found_and_told_apart_by_their_code():
    def embedding(*sources):
        fatbins = [nvcc(source, "-fatbin", "-arch=sm_90") for source in sources]
        lines = "".join(f'.ascii "between"\n.balign 8\n.incbin "{path}"\n' for path in fatbins)
        path = saved(f".data\n{lines}", "hidden.s")
        run("g++", "-c", path, "-o", path.with_suffix(".o"))
        return path.with_suffix(".o")

    assert diff_files(embedding(SCALE, TRIPLED), embedding(TRIPLED, SCALE)).status == "noise"
    result = diff_files(embedding(SCALE, TRIPLED), embedding(SCALE, SCALE))
    assert sorted(kernel.status for kernel in result.kernels) == ["changed", "identical"]


def test_offload_bundles_keep_targets_with_other_features_apart():
    targets = "--offload-arch=gfx90a:xnack+", "--offload-arch=gfx90a:xnack-"
    plain = hip(MIXED_HIP, "--cuda-device-only", "-c", *targets)
    in_host_object = hip(MIXED_HIP, "-c", "--offload-compress", *targets)
    assert b"CCOB" in in_host_object.read_bytes()
    result = diff_files(plain, in_host_object)
    assert result.status == "noise"
    assert {kernel.arch for kernel in result.kernels} == {"gfx90a:xnack+", "gfx90a:xnack-"}


def compressed_bundle(version, plain, stated_size=None):
    packed, size = zstandard.compress(plain), stated_size or len(plain)
    sizes = {
        1: struct.pack("<I", size % 2**32),
        3: struct.pack("<QQ", 32 + len(packed), size),
    }[version]
    return saved(b"CCOB" + struct.pack("<HH", version, 1) + sizes + bytes(8) + packed)


@pytest.mark.parametrize("version", [1, 3])
def test_every_version_of_a_compressed_bundle_is_read(version):
    plain = hip(MIXED_HIP, "--cuda-device-only", "-c", "--offload-arch=gfx90a").read_bytes()
    found = kernel_resources(compressed_bundle(version, plain))
    assert found == kernel_resources(code_object(MIXED_HIP))


def test_a_bundle_that_would_unpack_past_the_limit_is_refused():
    with pytest.raises(InputError, match=r"the limit is 2\.0 GB"):
        kernel_resources(compressed_bundle(3, b"x", stated_size=1 << 40))


def test_an_archive_that_holds_itself_is_refused(tmp_path):
    path = tmp_path / "loop.a"
    path.write_bytes(b"!<thin>\n" + b"loop.a/".ljust(48) + b"68".ljust(10) + b"`\n")
    with pytest.raises(InputError, match="nested more than"):
        kernel_resources(path)


def test_ir_that_waits_for_the_link_step_is_named_as_such():
    built = hip(MIXED_HIP, "-c", "-fgpu-rdc", "--offload-arch=gfx90a")
    with pytest.raises(InputError, match="only compiler IR"):
        diff_files(built, built)
