"""The messages with which GPU runtimes report trouble.

An error goes by its name in the CUDA or HIP runtime (`cudaErrorX`, `hipErrorX`), by its name in the
driver API, and by its text.
"""

import re

from gpusleuth.testlog.model import GpuTrouble

#: After these ROCm's runtime aborts the process.
FATAL_MESSAGES: dict[str, GpuTrouble] = {
    "Memory access fault by GPU": "bad-address",
    "HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION": "bad-address",
    "HSA_STATUS_ERROR_MEMORY_FAULT": "bad-address",
    "HW Exception by GPU": "hang",
    "GPU Hang": "hang",
    "HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION": "kernel-fault",
    "HSA_STATUS_ERROR_EXCEPTION": "kernel-fault",
    "HSA_STATUS_ERROR_INVALID_PACKET_FORMAT": "kernel-fault",
    "HSA_STATUS_ERROR_FATAL": "kernel-fault",
    "HSA_STATUS_ERROR_INVALID_ISA": "wrong-target",
    "HSA_STATUS_ERROR_OUT_OF_RESOURCES": "out-of-memory",
}

#: Each error's name without its prefix, then its texts. The worst kinds come first.
_ERRORS: dict[GpuTrouble, dict[str, tuple[str, ...]]] = {
    "bad-address": {
        "IllegalAddress": ("an illegal memory access",),
        "MisalignedAddress": ("misaligned address",),
        "InvalidAddressSpace": ("not supported on global/shared address space",),
        "Contained": ("Invalid access of peer GPU memory",),
    },
    "kernel-fault": {
        "Assert": ("device-side assert triggered",),
        "HardwareStackError": ("hardware stack error",),
        "IllegalInstruction": ("an illegal instruction was encountered",),
        "InvalidPc": ("invalid program counter",),
        "LaunchFailure": ("unspecified launch failure",),
        "LaunchFailed": (),
        "TensorMemoryLeak": ("tensor memory not completely freed",),
        "ExternalDevice": ("in external entity outside of CUDA",),
        "GraphRecaptureFailure": ("recapturing to the source graph failed",),
    },
    "hang": {
        "LaunchTimeout": ("the launch timed out and was terminated",),
        "LaunchTimeOut": (),
    },
    "hardware": {
        "ECCUncorrectable": ("uncorrectable ECC error",),
        "ECCNotCorrectable": (),
        "NvlinkUncorrectable": ("uncorrectable NVLink error",),
        "MpsClientTerminated": ("MPS client has been terminated",),
    },
    "no-driver": {
        "InsufficientDriver": ("driver version is insufficient",),
        "StubLibrary": ("CUDA driver is a stub library",),
        "CallRequiresNewerDriver": ("not supported in the installed CUDA driver",),
        "SystemDriverMismatch": ("unsupported display driver / cuda driver",),
        "CompatNotSupportedOnDevice": ("forward compatibility was attempted",),
        "SystemNotReady": ("system not yet initialized",),
    },
    "no-device": {
        "NoDevice": ("no CUDA-capable device", "no ROCm-capable device"),
        "DevicesUnavailable": ("busy or unavailable",),
        "DeviceUnavailable": (),
        "MpsConnectionFailed": ("MPS client failed to connect",),
    },
    "out-of-memory": {
        "MemoryAllocation": ("out of memory", "Out of memory"),
        "OutOfMemory": (),
    },
    "wrong-target": {
        "NoKernelImageForDevice": ("no kernel image is available",),
        "NoBinaryForGpu": (),
        "InvalidDeviceFunction": ("invalid device function",),
        "InvalidKernelImage": ("device kernel image is invalid",),
        "UnsupportedPtxVersion": ("PTX was compiled with an unsupported toolchain",),
    },
}
#: What sanitizers, libraries and the drivers' own tools say.
_OTHER_MESSAGES: dict[GpuTrouble, tuple[str, ...]] = {
    "bad-address": ("Invalid __global__ ", "Invalid __shared__ ", "Invalid __local__ "),
    "hardware": ("has fallen off the bus", "GPU is lost"),
    "no-driver": (
        "Found no NVIDIA driver",
        "NVIDIA driver on your system is too old",
        "Driver/library version mismatch",
        "communicate with the NVIDIA driver",
        "libcuda.so.1: cannot open",
        "ROCk module is NOT loaded",
        "Unable to open /dev/kfd",
    ),
    "no-device": ("No CUDA GPUs are available", "No HIP GPUs are available"),
    "out-of-memory": ("OutOfMemoryError", "std::bad_alloc", "_STATUS_ALLOC_FAILED"),
}


def _spellings(name: str, texts: tuple[str, ...]) -> tuple[str, ...]:
    in_driver_api = re.sub(r"(?<=[A-Za-z])(?=[A-Z][a-z])", "_", name).upper()
    return (f"cudaError{name}", f"hipError{name}", f"CUDA_ERROR_{in_driver_api}", *texts)


MESSAGES: dict[str, GpuTrouble] = FATAL_MESSAGES | {
    message: kind
    for kind, errors in _ERRORS.items()
    for name, texts in errors.items()
    for message in (*_spellings(name, texts), *_OTHER_MESSAGES.get(kind, ()))
}
#: After these, every later call in the process fails too.
SPOILING: frozenset[GpuTrouble] = frozenset({"bad-address", "kernel-fault", "hang", "hardware"})
#: These are no fault of the test. With each, what happened to the test.
MACHINE_TROUBLE: dict[GpuTrouble, str] = {
    "no-driver": "found no usable GPU driver",
    "no-device": "found no GPU",
    "out-of-memory": "ran out of memory",
    "hardware": "lost its GPU",
}

# A sanitizer for the host says this of a pointer, where CUDA says it of a kernel.
_ABOUT_THE_HOST = re.compile(r"misaligned address 0x")


def trouble_in(text: str) -> GpuTrouble | None:
    """A bad address spoils later calls, allocations too, so it outranks what else is there."""
    flat = _ABOUT_THE_HOST.sub("", " ".join(text.split()))
    return next((kind for message, kind in MESSAGES.items() if message in flat), None)
