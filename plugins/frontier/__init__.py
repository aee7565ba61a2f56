"""Frontier models, through their providers' SDKs."""
