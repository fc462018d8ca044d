"""The table of GPU messages, held against CUDA's own header and runtime library."""

import ctypes
import importlib.metadata
import re

import pytest

from gpusleuth.testlog.reading import gpu


def installed(name):
    files = importlib.metadata.files("nvidia-cuda-runtime")
    return next(file.locate() for file in files if re.fullmatch(name, file.name))


@pytest.fixture(scope="module")
def errors():
    """Each error's comment and text, by its name."""
    runtime = ctypes.CDLL(str(installed(r"libcudart\.so\.\d+")))
    runtime.cudaGetErrorString.restype = ctypes.c_char_p
    header = installed(r"driver_types\.h").read_text()
    declared = re.findall(r"(?s)/\*\*((?:(?!\*/).)*)\*/\s*(cudaError\w+)\s*=\s*(\d+)", header)
    return {
        name: (" ".join(comment.replace("*", " ").split()), runtime.cudaGetErrorString(int(code)))
        for comment, name, code in declared
    }


def test_every_error_that_ends_a_process_is_known_by_name_and_by_text(errors):
    fatal = [
        name for name, (comment, _) in errors.items() if "terminated and relaunched" in comment
    ]
    assert len(fatal) >= 10
    for name in fatal:
        assert gpu.trouble_in(name) == gpu.trouble_in(errors[name][1].decode()), name
        assert gpu.trouble_in(name) in gpu.SPOILING, name


def test_each_known_errors_text_is_the_librarys(errors):
    known = [name for name in errors if name in gpu.MESSAGES]
    assert len(known) >= 25
    for name in known:
        assert gpu.trouble_in(errors[name][1].decode()) == gpu.MESSAGES[name], name


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("CUDA_ERROR_ECC_UNCORRECTABLE", "hardware"),
        ("CUDA_ERROR_LAUNCH_FAILED", "kernel-fault"),
        ("hipErrorNoBinaryForGpu: Unable to find code object", "wrong-target"),
        ("aborting with error : HSA_STATUS_ERROR_EXCEPTION: An HSAIL operation", "kernel-fault"),
        ("runtime error: load of misaligned address 0x01 for type 'int'", None),
        ("cudaErrorInvalidValue: invalid argument", None),
    ],
)
def test_other_spellings(text, kind):
    assert gpu.trouble_in(text) == kind
