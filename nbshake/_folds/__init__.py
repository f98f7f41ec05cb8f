"""Split plans, `make_folds`, `audit` and the scikit-learn splitter."""
