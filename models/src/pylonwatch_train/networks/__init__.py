"""The detectors and their building blocks."""
