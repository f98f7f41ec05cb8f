"""Reference implementations, generators and fixtures that tests and benchmarks share."""
