"""The pooling sampler's compiled passes over the data.

numba's cache watches only a kernel's own file, so no kernel uses anything from another.
"""
