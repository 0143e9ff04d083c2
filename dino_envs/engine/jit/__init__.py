"""Compiling with Numba, and the LLVM and bit tricks that rules may call."""
