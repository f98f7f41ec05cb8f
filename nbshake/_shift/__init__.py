"""The difference between training and test rows, and the weights that remove it."""
