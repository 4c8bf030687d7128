"""Scores from plain arrays: accuracy, average precision, calibration, thresholds and label errors."""
