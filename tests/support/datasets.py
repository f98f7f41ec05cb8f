"""Load the real datasets, which are stored outside the repository in `../shared/data`."""

from pathlib import Path

import pandas as pd

DATA_DIRECTORY = Path(__file__).parents[3] / "shared" / "data"
BENGALI_TARGETS = ["grapheme_root", "vowel_diacritic", "consonant_diacritic"]


class DatasetNotFoundError(FileNotFoundError):
    """A dataset is not in `DATA_DIRECTORY`. Tests and benchmarks that require it are skipped."""


def load_dataset(name: str) -> pd.DataFrame:
    """Read `<name>.csv.gz` from `DATA_DIRECTORY`, or raise `DatasetNotFoundError`."""
    path = DATA_DIRECTORY / f"{name}.csv.gz"
    if not path.exists():
        raise DatasetNotFoundError(f"../shared/data/{name}.csv.gz does not exist")
    return pd.read_csv(path)
