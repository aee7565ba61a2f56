"""Runs the stages in order, with the checks that come before any work."""
