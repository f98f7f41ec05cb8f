"""Frames, columns, labels and predictions, turned into checked arrays."""
