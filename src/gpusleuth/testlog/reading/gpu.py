"""The messages with which GPU runtimes report trouble."""

from gpusleuth.testlog.model import GpuTrouble

#: After these the runtime aborts the process.
FATAL_MESSAGES: dict[str, GpuTrouble] = {
    "Memory access fault by GPU": "bad-address",
    "HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION": "bad-address",
    "HSA_STATUS_ERROR_MEMORY_FAULT": "bad-address",
    "HW Exception by GPU": "hang",
    "GPU Hang": "hang",
}

MESSAGES: dict[str, GpuTrouble] = {
    **FATAL_MESSAGES,
    "ErrorIllegalAddress": "bad-address",
    "CUDA_ERROR_ILLEGAL_ADDRESS": "bad-address",
    "an illegal memory access": "bad-address",
    "hipErrorOutOfMemory": "out-of-memory",
    "ErrorMemoryAllocation": "out-of-memory",
    "CUDA_ERROR_OUT_OF_MEMORY": "out-of-memory",
    "OutOfMemoryError": "out-of-memory",
    "out of memory": "out-of-memory",
    "Out of memory": "out-of-memory",
    "std::bad_alloc": "out-of-memory",
    "ErrorNoDevice": "no-device",
    "CUDA_ERROR_NO_DEVICE": "no-device",
    "no ROCm-capable device": "no-device",
    "no CUDA-capable device": "no-device",
    "No CUDA GPUs are available": "no-device",
    "No HIP GPUs are available": "no-device",
    "hipErrorNoBinaryForGpu": "wrong-target",
    "ErrorNoKernelImageForDevice": "wrong-target",
    "no kernel image is available": "wrong-target",
    "invalid device function": "wrong-target",
}


def trouble_in(text: str) -> GpuTrouble | None:
    """A bad address spoils later calls, allocations too, so it outranks what else is there."""
    flat = " ".join(text.split())
    return next((kind for message, kind in MESSAGES.items() if message in flat), None)
