"""The objective and the search that folds and stratified sampling share."""
