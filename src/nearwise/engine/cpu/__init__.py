"""The engine for rows in this process's memory, on compiled kernels."""
