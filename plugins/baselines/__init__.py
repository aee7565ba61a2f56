"""Predictors that need no key and no download."""
