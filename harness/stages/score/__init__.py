"""`harness score`: from predictions and labels to `results.json`."""
