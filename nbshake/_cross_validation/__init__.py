"""Run a function once per split and collect its out-of-fold predictions. Independent of IPython."""
