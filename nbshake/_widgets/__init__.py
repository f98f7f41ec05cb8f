"""Panels: a form, linked charts and their shared selection."""
