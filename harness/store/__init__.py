"""The run folder, through which the stages meet: evidence, the answer key, the journal, results, and upgrades."""
