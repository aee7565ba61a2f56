"""Slides, DICOM and plain pictures."""
