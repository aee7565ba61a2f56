"""Saves a model's thresholds for prediction sets, and applies them to new samples. A scorer chooses them."""
