"""Predictors that run in another process."""
