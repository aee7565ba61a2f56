"""Double-blind evaluation: freezing, exporting, sealing, verifying and releasing a study."""
