"""Runs the CuPy backend's own Python and CUDA source on the CPU. For tests only.

It catches wrong logic, missing or divergent barriers, misaligned loads, overruns, wrong argument
sizes and host code that touches device arrays. It cannot see streams, missing atomics,
flush-to-zero or the real CuPy: the tests marked `gpu` and compute-sanitizer cover those.
"""
