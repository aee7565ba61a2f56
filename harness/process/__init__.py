"""Predictors in another process: outside programs, sandboxed plugins, and Dask workers."""
