"""`harness report`: from `results.json`, and nothing else, to a page that a committee can read."""
