"""AMD machine code: code objects, and listings from llvm-objdump and clang."""
