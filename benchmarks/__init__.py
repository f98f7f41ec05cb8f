"""Speed and calibration benchmarks. Run `python -m benchmarks`.

Each benchmark module defines `run_benchmark(quick)`, which prints Markdown tables. A peer is another library, or a
plain loop, that is timed on the same input in the same run.
"""
