"""Compiles the gradient steps of an update on a CPU, without the algorithm's knowing.

One eager update is traced with its backward passes. Its operations become small C++ kernels that
work at fixed addresses, and that run one after another with no Python between them. Any other
operation stays with torch, and so do random numbers. Compiled and eager updates therefore draw the
same numbers, and differ only by rounding.
"""
