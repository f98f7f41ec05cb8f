"""Run the benchmarks named on the command line, or all of them."""

import argparse
import os
from importlib import import_module

from tests.support.datasets import DatasetNotFoundError

BENCHMARK_NAMES = [
    "folds",
    "time_splits",
    "fold_loop",
    "case_studies",
    "simulation_speed",
    "scaling",
    "data_loading",
    "rendering",
    "cold_start",
    "operations",
    "calibration",
    "cyclic_shifts",
    "leaderboard",
    "time_forecasts",
    "blending",
    "blend_speed",
    "shift",
    "model_selection",
    "held_out_datasets",
    "ablation",
    "cut_points",
    "group_metrics",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARK_NAMES))
    parser.add_argument("--quick", action="store_true", help="smoke test with fewer trials and smaller inputs")
    arguments = parser.parse_args()
    if unknown_names := [name for name in arguments.names if name not in BENCHMARK_NAMES]:
        parser.error(f"unknown benchmark {unknown_names[0]!r}; choose from {', '.join(BENCHMARK_NAMES)}")
    os.environ["TQDM_DISABLE"] = "1"
    if arguments.quick:
        print("Smoke test: these figures are not comparable with those of a full run.\n")
    for name in arguments.names or BENCHMARK_NAMES:
        print(f"## {name}\n")
        try:
            import_module(f"benchmarks.{name}").run_benchmark(arguments.quick)
        except DatasetNotFoundError as error:
            print(f"\nSkipped the rest of {name}: {error}.\n")


if __name__ == "__main__":
    main()
