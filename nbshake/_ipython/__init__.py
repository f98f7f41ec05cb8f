"""The IPython integration: magic registration, completion and cell compilation."""
