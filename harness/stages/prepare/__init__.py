"""`harness prepare`: from an event table to `evidence/` and `answers/`."""
