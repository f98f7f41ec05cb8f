"""Metrics as functions of per-row counts, so that one pass scores a whole batch of resamples."""
