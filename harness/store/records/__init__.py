"""The records of `results.json`. Each field is defined here, once, and marked with who may see it."""
