"""`Shakeup`, the result of `simulate`."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from nbshake._data.encoding import normalize_key
from nbshake._diagnostics import (
    Diagnostic,
    DiagnosticKind,
    InputError,
    format_count,
    format_suggestion,
    format_value,
    format_values,
)
from nbshake._result import Result
from nbshake._shakeup import decisions
from nbshake._shakeup.corrections import CorrectedRuns
from nbshake._shakeup.posterior import PosteriorScores, compute_posterior
from nbshake._shakeup.public_scores import (
    PublicScores,
    check_decimals,
    check_magnitudes,
    count_decimals,
    read_public_score,
)
from nbshake._shakeup.sampler import RUNS_PER_BATCH, TestSetSampler
from nbshake._shakeup.score_scale import ScoreRange
from nbshake._shift.result import Shift
from nbshake._typing import FloatArray, IntArray
from nbshake._validation import validate_integer

type ModelNames = Hashable | Iterable[Hashable]

_INTERVAL_QUANTILES = [0.05, 0.95]
_SIGNIFICANT_OFFSET_Z = 4.0


@dataclass(frozen=True, eq=False, repr=False)
class Shakeup(Result):
    """Simulated public and private scores, and the decisions that follow from them.

    Attributes
    ----------
    metric : str
        The metric's name.
    greater_is_better : bool
        The metric's direction.
    cv : Series
        Each model's score on the whole data.
    labels : list
        The truth's labels, in order.
    by_label : DataFrame or None
        For label sets, each label's `rows` and each model's score on it.
    by_period : DataFrame or None
        With `time`, each model's score in up to 32 consecutive periods, indexed by their first time values.
    reweighted_cv : Series or None
        With `mix` or a real `shift`, each model's score on the data in the test set's proportions.
    shift : Shift or None
        With `shift`, how the test set differs.
    reading : str
        How the input was read.
    rough : bool
        Whether the data is too small for `low` and `high` to be a 90% interval. `problems` says why.
    raw_scores : ndarray of shape (runs, 2, models)
        The values of `scores`: the public board first, then the private one.
    seen : dict
        The public scores passed to `given`.
    decimals : int or None
        The `decimals` passed to `given`.

    See Also
    --------
    simulate : The function that returns it.

    Examples
    --------
    >>> from nbshake import simulate
    >>> data = pd.DataFrame({"y": np.arange(500) % 7, "a": np.arange(500) % 7 + 0.5, "b": 3.0})
    >>> shake = simulate(data, truth="y", pred=["a", "b"], metric="mae")
    >>> float(shake.compare("a", "b").p_better)
    1.0
    """

    metric: str
    greater_is_better: bool
    cv: pd.Series
    labels: list[Any]
    by_label: pd.DataFrame | None
    diagnostics: tuple[Diagnostic, ...]
    reading: str
    rough: bool
    raw_scores: FloatArray
    _sampler: TestSetSampler
    by_period: pd.DataFrame | None
    reweighted_cv: pd.Series | None
    shift: Shift | None
    _runs: CorrectedRuns
    _score_range: ScoreRange
    _row_indices: IntArray | None = None  # the scored rows' positions in the data; None if all rows are scored
    seen: dict[Any, float] = field(default_factory=dict)
    decimals: int | None = None

    @property
    def problems(self) -> list[str]:
        """Sentences on rare classes, undefined scores and interrupts; empty when all is well."""
        return [diagnostic.message for diagnostic in (*self._check_public_scores(), *self.diagnostics)]

    @property
    def models(self) -> list[Any]:
        """The models' names."""
        return list(self.cv.index)

    @property
    def method(self) -> str:
        """The `method` of `simulate`: "forecast" or "partition"."""
        return "forecast" if self._sampler.is_forecast else "partition"

    @property
    def runs(self) -> int:
        """The number of simulated test sets."""
        return len(self.raw_scores)

    @property
    def sizes(self) -> tuple[int, int]:
        """Rows on the public and the private board."""
        return self._sampler.sizes.public, self._sampler.sizes.private

    @property
    def sign(self) -> int:
        """1 if a greater score is better, and otherwise -1."""
        return 1 if self.greater_is_better else -1

    @property
    def scores(self) -> pd.DataFrame:
        """`run`, `model`, `public`, `private` and `gap`: the metric on each run's rows, unadjusted."""
        return self._to_long_frame(self.raw_scores[:, 0], self.raw_scores[:, 1])

    @property
    def forecasts(self) -> pd.DataFrame:
        """As `scores`, but drawn from the posterior. The decisions and the charts rest on these."""
        return self._to_long_frame(*self.adjusted_scores)

    @property
    def adjusted_scores(self) -> tuple[FloatArray, FloatArray]:
        """The public and the private values of `forecasts`, each of shape (runs, models)."""
        return self._posterior.public, self._posterior.private

    @property
    def public_weight(self) -> float:
        """After `given`, the weight of the public board, from 0 to 1. CV has the remainder.

        It is the weight in the differences between the observed models, or in the level if only one is observed.
        """
        update, disagreement = self._posterior.update, self._posterior.disagreement
        if update is None or disagreement is None:
            return float(bool(self.seen))
        if len(self.seen) == 1:
            return update.level_weight
        outlier_count = int(disagreement.is_outlier.sum())  # their differences rest on the public board alone
        contrast_count = len(self.seen) - 1
        return (
            float(outlier_count + (contrast_count - outlier_count) * np.nan_to_num(update.difference_weight))
            / contrast_count
        )

    @property
    def disagreement(self) -> pd.Series:
        """After `given`, how many standard errors better than its CV suggests each observed model scored in public.

        The offset of the median model is left out. Values beyond 3 or -3 are more than sampling noise.
        """
        disagreement = self._posterior.disagreement
        names = pd.Index(list(self.seen), name="model", tupleize_cols=False)
        return pd.Series([] if disagreement is None else disagreement.z_scores, names, dtype=float, name="disagreement")

    @cached_property
    def rank_spans(self) -> tuple[FloatArray, FloatArray]:
        """In each run, the first and the last private rank that each model shares with those that it ties."""
        return decisions.compute_rank_spans(self.sign * self._posterior.private)

    @property
    def shake(self) -> float:
        """The number that Kagglers quote: the mean absolute rank change over the number of entries."""
        return float(self.rank_change().mean() / len(self.cv))

    def rows(self, run: int) -> tuple[IntArray, IntArray]:
        """Return the positions in the data of one run's public and private rows, with repeats.

        Parameters
        ----------
        run : int
            From 0 to `runs` - 1.
        """
        if validate_integer("run", run, 0) >= self.runs:
            raise InputError(f"There is no run {run}. The runs are 0..{self.runs - 1}.")
        batch_index, offset = divmod(int(run), RUNS_PER_BATCH)
        batch = self._sampler.draw_batch(batch_index, range(offset, offset + 1))
        public_rows = batch.get_rows(2 * offset)
        private_rows = batch.get_rows(2 * offset + 1)
        if self._row_indices is None:
            return public_rows, private_rows
        return self._row_indices[public_rows], self._row_indices[private_rows]

    def describe(self) -> pd.DataFrame:
        """Return pandas' `describe()` of the gap (private - public), with a column per model."""
        return self._to_wide_frame(self.raw_scores[:, 1] - self.raw_scores[:, 0]).describe()

    def summary(self) -> pd.DataFrame:
        """Return a row per model.

        Returns
        -------
        DataFrame
            `cv` and `gap_sd`, the standard deviation of private - public. A forecast adds `private` (expected), `low`
            and `high` (the 90% interval), and `p_win`, the probability of the best private score. With `mix` or
            `shift`, `reweighted_cv` follows `cv`.
        """
        return self._summary.copy()

    def compare(self, a: Hashable, b: Hashable) -> pd.Series:
        """Compare two models on the same boards.

        Parameters
        ----------
        a, b : model names

        Returns
        -------
        Series
            `diff` is the expected private score of `a` less that of `b`, between `low` and `high` (90%). `p_better` is
            the probability that `a` beats `b` in private, with ties counting half, and `p_flip` that the boards
            disagree. A partition gives only `diff` and `p_flip`.
        """
        pair = [self._find_model(a), self._find_model(b)]
        public_leads, private_leads = (
            pd.Series(np.subtract(*decisions.round_for_ties(self.sign * scores[:, pair]).T))
            for scores in (self._posterior.public, self._posterior.private)
        )
        differences = self.sign * private_leads
        values = {"diff": differences.mean()}
        if self._sampler.is_forecast:
            values["low"], values["high"] = np.quantile(differences.dropna().tolist() or np.nan, _INTERVAL_QUANTILES)
            values["p_better"] = (np.sign(private_leads).mean() + 1) / 2
        values["p_flip"] = ((np.sign(public_leads) * np.sign(private_leads)).dropna() < 0).mean()
        return pd.Series(np.array(list(values.values())) + 0.0, list(values), name=f"{a} - {b}")  # no -0.0

    def margin(self, a: Hashable, b: Hashable) -> float:
        """Return how far either model must lead the other in public for the private board to agree 9 times in 10.

        This weighs the public board alone. To weigh CV too, use `given(...).compare(a, b)`.

        Parameters
        ----------
        a, b : model names
        """
        lead_changes = pd.Series(self._scaled_gaps[:, self._find_model(a)] - self._scaled_gaps[:, self._find_model(b)])
        return float((lead_changes - lead_changes.mean()).abs().quantile(0.8))

    def pick(self, n: int = 2, *, include: ModelNames = (), exclude: ModelNames = ()) -> list[Any]:
        """Return the models whose best private score is expected to be best.

        The second pick is often not the second-best model, but one that wins when the first does badly.

        Parameters
        ----------
        n : int, default 2
            The number of submissions that may be selected.
        include, exclude : model name or list of names, optional
            Models that must be picked, and models that must not.

        Returns
        -------
        list
            `n` model names, with the best expected score first.

        Raises
        ------
        InputError
            If a name is unknown or in both lists, or `n` does not fit the models that remain.
        """
        self._require_forecast("pick")
        n = validate_integer("n", n, 1)
        included, excluded = self._find_models(include), self._find_models(exclude)
        if conflicts := [self.models[index] for index in included if index in excluded]:
            raise InputError(f"include and exclude both name {format_values(conflicts)}. Name each model once.")
        if len(included) > n:
            raise InputError(f"include names {len(included)} models, and n is {n}. Include fewer, or raise n.")
        candidates = [index for index in range(len(self.cv)) if index not in excluded]
        if n > len(candidates):
            raise InputError(f"Cannot pick {n} of {format_count(len(candidates), 'model')}. Ask for fewer.")
        scores = self.sign * self._posterior.private[:, candidates]
        if np.isnan(scores).all():
            raise InputError(f"No private board has a defined {self.metric}, so nothing can be picked.")
        subset = decisions.select_best_subset(scores, n, [candidates.index(index) for index in included])
        return [self.models[candidates[index]] for index in subset]

    def given(self, public: Mapping[Any, float], *, decimals: int | None = None) -> "Shakeup":
        """Update the forecast by real public scores.

        The more the scores disagree with CV, the more weight they get; `public_weight` and `disagreement` say how much.

        Parameters
        ----------
        public : mapping
            The public score of any of the models, by name. They add to those of an earlier `given`.
        decimals : int, optional
            The number of digits that the leaderboard shows; by default, the most that any score has. Kaggle truncates,
            so 0.921 means from 0.921 up to 0.922.

        Returns
        -------
        Shakeup
            A new result, with the same raw `scores`.

        Raises
        ------
        InputError
            If a score is outside the metric's range, or a power of ten off the others.
        """
        self._require_forecast("given")
        if not isinstance(public, Mapping | pd.Series):
            raise InputError(f"given takes public={{model: score}}, as in public={{{self.models[0]!r}: 0.71}}.")
        names = list(public.keys())
        if len(self._find_models(names)) < len(names):
            raise InputError(f"public names a model twice: {format_values(names)}. Give each one score.")
        seen = dict(self.seen)
        for name in names:
            model_index = self._find_model(name)
            seen[self.models[model_index]] = read_public_score(name, public[name], self.metric, self._score_range)
            if np.isnan(self.raw_scores[:, :, model_index]).all(axis=0).any():
                raise InputError(f"{format_value(name)} has no defined score on these boards. Use larger boards.")
        decimals = self.decimals if decimals is None else validate_integer("decimals", decimals, 0)
        if decimals is not None:
            check_decimals(seen, decimals)
        indices = self._find_models(list(seen))
        board_stds = np.nanstd(self.raw_scores[:, 0, indices], axis=0)
        check_magnitudes(list(seen), np.array(list(seen.values())), self._comparable_cv.to_numpy()[indices], board_stds)
        return replace(self, seen=seen, decimals=decimals)

    def luck(self) -> pd.Series:
        """Return how much better each model's CV score is than its expected private score."""
        self._require_forecast("luck")
        return (self.sign * (self._comparable_cv - self._summary["private"])).rename("luck") + 0.0

    def ranks(self) -> pd.DataFrame:
        """Return how often each model (a row) takes each private rank (a column; 1 is best)."""
        self._require_forecast("ranks")
        probabilities = decisions.compute_rank_probabilities(*self.rank_spans, len(self.cv))
        return pd.DataFrame(probabilities, self.cv.index, pd.RangeIndex(1, len(probabilities) + 1, name="rank"))

    def rank_change(self) -> pd.Series:
        """Return the number of ranks that each model is expected to move, up or down, from public to private."""
        changes = np.abs(np.mean(self.rank_spans, axis=0) - decisions.compute_ranks(self.sign * self._posterior.public))
        return self._to_wide_frame(changes).mean().rename("rank_change")

    @property
    def _comparable_cv(self) -> pd.Series:
        """The CV scores in the proportions of the boards."""
        return self.cv if self.reweighted_cv is None else self.reweighted_cv

    @cached_property
    def _scaled_gaps(self) -> FloatArray:
        """The gaps, with the noise of the level that the public scores show."""
        return self._runs.gaps * self._posterior.noise_factors if self.seen else self._runs.gaps

    @cached_property
    def _summary(self) -> pd.DataFrame:
        columns = {"cv": self.cv}
        if self.reweighted_cv is not None:
            columns["reweighted_cv"] = self.reweighted_cv
        columns["gap_sd"] = self._to_wide_frame(self._scaled_gaps).std()
        if self._sampler.is_forecast:
            private = self.adjusted_scores[1]
            columns["private"] = decisions.compute_column_means(private)
            columns["low"], columns["high"] = self._to_wide_frame(private).quantile(_INTERVAL_QUANTILES).to_numpy()
            columns["p_win"] = decisions.compute_win_probabilities(self.sign * private)
        return pd.DataFrame(columns, self.cv.index)

    @cached_property
    def _posterior(self) -> PosteriorScores:
        if not self._sampler.is_forecast:
            return PosteriorScores(self.raw_scores[:, 0], self.raw_scores[:, 1])
        public_scores = None
        if self.seen:
            decimals = max(map(count_decimals, self.seen.values())) if self.decimals is None else self.decimals
            indices = np.array(self._find_models(list(self.seen)))
            public_scores = PublicScores(indices, np.array(list(self.seen.values())), min(decimals, 300))
        return compute_posterior(self._runs, self._score_range, public_scores)

    def _check_public_scores(self) -> Iterator[Diagnostic]:
        if not self.seen or (disagreement := self._posterior.disagreement) is None:
            return
        update = self._posterior.update
        offsets = (
            np.array(list(self.seen.values())) - self._comparable_cv.to_numpy()[self._find_models(list(self.seen))]
        )
        if update is not None and abs(update.level_z) > _SIGNIFICANT_OFFSET_Z:
            offset = np.median(offsets[~disagreement.is_outlier])
            yield Diagnostic(
                DiagnosticKind.PUBLIC_OFFSET,
                f"The public scores are {abs(offset):.2g} {'better' if update.level_z > 0 else 'worse'} than CV, "
                f"{abs(update.level_z):,.0f} standard errors: the test set or the submissions differ from what CV "
                "measured. The forecast follows the public level.",
            )

        if outliers := list(compress(self.seen, disagreement.is_outlier)):
            yield Diagnostic(
                DiagnosticKind.PUBLIC_OFFSET,
                f"CV does not describe the submission of {format_values(outliers)}: suspect a leak, overfitting or "
                "another file. Such a model is forecast from its public score alone, and does not affect the others.",
            )

    @cached_property
    def _indices_by_key(self) -> dict[str, list[int]]:
        indices_by_key: dict[str, list[int]] = {}
        for index, name in enumerate(self.models):
            indices_by_key.setdefault(normalize_key(name), []).append(index)
        return indices_by_key

    def _find_model(self, name: Hashable) -> int:
        """Return the index of the model with exactly this name, or else of the only one with the same text."""
        indices = self._indices_by_key.get(normalize_key(name))
        if indices is None:
            raise InputError(f"There is no model {format_value(name)}. {format_suggestion(name, self.models)}")
        matches = [index for index in indices if self.cv.index[index] == name] or indices
        if len(matches) > 1:
            candidates = format_values([self.models[index] for index in matches])
            raise InputError(f"{format_value(name)} matches the models {candidates}. Pass one of those names exactly.")
        return matches[0]

    def _find_models(self, names: ModelNames) -> list[int]:
        is_one_name = isinstance(names, str) or not isinstance(names, Iterable)
        is_tuple_name = isinstance(names, tuple) and normalize_key(names) in self._indices_by_key
        members: Any = [names] if is_one_name or is_tuple_name else names
        return list(dict.fromkeys(map(self._find_model, members)))

    def _require_forecast(self, method_name: str) -> None:
        if not self._sampler.is_forecast:
            raise InputError(
                f"{method_name} needs method='forecast'. A partition's boards are complementary, so it shows the gap "
                "between them and says nothing of a new test set."
            )

    def _to_wide_frame(self, values: FloatArray) -> pd.DataFrame:
        return pd.DataFrame(values, columns=self.cv.index)

    def _to_long_frame(self, public: FloatArray, private: FloatArray) -> pd.DataFrame:
        runs, model_indices = np.divmod(np.arange(public.size), len(self.cv))
        scores = {"public": public.ravel(), "private": private.ravel(), "gap": (private - public).ravel()}
        return pd.DataFrame({"run": runs, "model": self.cv.index.take(model_indices), **scores})
