"""Conversion of results to reports and chart data, and the HTML and Matplotlib renderers of both."""
