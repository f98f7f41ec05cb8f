"""A regular package, so that `tests.support` is not shadowed by a dependency that installs a top-level `tests`."""
