"""The run cache: keys from code and values, and finished splits on disk. `docs/cache.md` specifies the format."""
