"""`harness predict`: from `evidence/` to the journal. Nothing here can reach `answers/`."""
