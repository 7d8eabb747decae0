"""Compiles the gradient steps of an update on a CPU, without the algorithm's knowing.

One eager update is traced with its backward passes, and cut wherever weights are written or random
numbers are drawn. Those operations run as before, so compiled and eager updates draw the same
numbers and differ only by rounding. Inductor compiles the segments in between.
"""
