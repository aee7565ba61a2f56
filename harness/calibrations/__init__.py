"""Prediction sets from a threshold per class. A scorer chooses the thresholds; this saves and applies them."""
