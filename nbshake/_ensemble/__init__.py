"""Blend weights, thresholds, and the optimism of fitting them."""
