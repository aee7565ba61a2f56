"""The four stages, named like their commands. They meet only through the run folder.

They are not at the top of the package, where their names are those of the functions `harness.prepare` and so on.
"""
