"""NVIDIA machine code: cubins, and listings from cuobjdump and nvdisasm."""
