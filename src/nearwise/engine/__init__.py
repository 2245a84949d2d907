"""Everything that touches rows: search, edge distances, edge gradients and scatter matrices.

Modules with compiled kernels are imported on first use, so importing nearwise loads no numba.
"""
