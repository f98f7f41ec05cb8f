"""`simulate`."""

from datetime import timedelta
from functools import partial
from typing import Literal

from nbshake._data.table import read_data
from nbshake._metrics.evaluation_data import load_evaluation_data
from nbshake._result import Call, unwrap_panel, unwrap_panels
from nbshake._shakeup.arguments import BoardOptions, check_options, read_design
from nbshake._shakeup.execution import run_simulation
from nbshake._shakeup.inherited_groups import simulate_with_inherited_groups
from nbshake._shakeup.mix import MixLike
from nbshake._shakeup.result import Shakeup
from nbshake._shift.result import Shift
from nbshake._typing import ColumnsLike, DataFrameLike, JoinKeys, MetricLike, PredictionsLike, Separator
from nbshake._validation import METHODS, check_limit, validate_choice, validate_integer


def simulate(
    data: DataFrameLike,
    *,
    truth: ColumnsLike | None = None,
    pred: PredictionsLike,
    metric: MetricLike,
    public: float | str | timedelta = 0.25,
    private: int | str | timedelta | None = None,
    method: Literal["forecast", "partition"] = "forecast",
    stratify: ColumnsLike | None = None,
    group: ColumnsLike | None = None,
    sep: Separator = None,
    on: JoinKeys | None = None,
    weight: ColumnsLike | None = None,
    mix: MixLike | None = None,
    time: ColumnsLike | None = None,
    shift: DataFrameLike | Shift | None = None,
    runs: int = 1000,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Shakeup:
    """Forecast how far scores and ranks move between the public and the private leaderboard.

    Each run draws a test set, divides it into a public and a private board, and scores every model on both. The
    predictions must be out-of-fold: a model scored on its own training rows is forecast far too well.

    Parameters
    ----------
    data : DataFrame
        A pandas or polars frame, with a row per prediction.
    truth : column name, list of names, range or values
        What the models predict. It is required, except by ``Metric("mean")``.
    pred : column name, frame, array, FoldResults, list or mapping
        One model, a list of models, or a mapping from name to model. Rows that a `FoldResults` never validates are
        left out for every model.
    metric : str, function or Metric
        A name such as "auc", a function (y_true, y_pred), or a `Metric` with options.
    public : int, float or duration, default 0.25
        Rows on the public board, together with `private`. A float alone is its share of a test set as large as `data`.
    private : int or duration, optional
        Rows on the private board. With `time`, either size may be a duration such as "30D", and rows are rounded to
        whole time values.
    method : {"forecast", "partition"}, default "forecast"
        "forecast" draws new rows from the population that `data` came from. "partition" divides the data's own rows,
        and gives only figures of the gap between the boards.
    stratify : True or columns, optional
        The host balanced these labels between the boards. True means the truth.
    group : columns or False, optional
        The boards hold whole groups, such as patients. By default these are the groups that `%%folds` recorded with
        the predictions, or else those that the fold column of `data` keeps intact. False draws rows independently.
    sep : str or False, optional
        The text between joined labels, or False for none. By default it is inferred.
    on : column name, list or mapping, optional
        The id that joins prediction frames to `data`; a mapping if its name differs between them.
    weight : column or values, optional
        A weight per row, as the metric's `sample_weight`.
    mix : (column, {value: share}), optional
        The proportions of the test set. Values that are not named share the remainder.
    time : column or False, optional
        The public board is a period after the data, and the private board the period after that. By default this is
        the time of the splits behind the predictions. False treats the periods as independent.
    shift : DataFrame or Shift, optional
        The test frame, or the result of `measure_shift`. The boards are drawn to match its features.
    runs : int, default 1000
        The number of simulated test sets.
    seed : int, default 0
        The random seed.
    n_jobs : int, optional
        The number of joblib workers; by default, as many as help. It changes no score.

    Returns
    -------
    Shakeup
        The simulated scores, and the decisions that follow: `summary`, `compare`, `given` and `pick`.

    Raises
    ------
    InputError
        If an argument is invalid, or can be read in two ways. The message names the fix.

    See Also
    --------
    score : Each model's score on the whole data.

    Examples
    --------
    >>> import pandas as pd
    >>> data = pd.DataFrame({"y": [0, 1] * 200, "good": [0.1, 0.9] * 200, "constant": 0.5})
    >>> shake = simulate(data, truth="y", pred=["constant", "good"], metric="auc", public=100, private=400)
    >>> shake.pick(1)
    ['good']
    """
    pred = unwrap_panels(pred)
    shift = unwrap_panel(shift)
    call = Call(data, {name: value for name, value in locals().items() if name != "data"})
    table = read_data(data)
    is_forecast = validate_choice("method", method, METHODS) == "forecast"
    runs = validate_integer("runs", runs, 1)
    options = BoardOptions(
        public=public,
        private=private,
        is_forecast=is_forecast,
        stratify=None if stratify is False else stratify,
        group=group,
        sep=sep,
        mix=mix,
        time=time,
        shift=shift,
        seed=seed,
    )
    check_options(options, runs, n_jobs)
    evaluation_data = load_evaluation_data(
        table,
        truth=truth,
        pred=pred,
        metric=metric,
        sep=sep,
        on=on,
        weight=weight,
        grouping_columns=options.grouping_columns,
    )
    check_limit("runs x models", runs * len(evaluation_data.model_names), "Use fewer runs or models.")
    design, group_columns = read_design(evaluation_data, options)
    simulation = partial(run_simulation, evaluation_data=evaluation_data, runs=runs, n_jobs=n_jobs, call=call)
    if group is None:
        return simulate_with_inherited_groups(simulation, design, evaluation_data)
    return simulation(design, group_columns)
