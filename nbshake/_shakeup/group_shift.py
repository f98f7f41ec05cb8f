"""The `shift` of a metric with `group_by`, which scores whole groups and so cannot take a weight per row."""

from dataclasses import replace

import numpy as np

from nbshake._diagnostics import Diagnostic, DiagnosticKind, format_values
from nbshake._metrics.metric_groups import MetricGroups
from nbshake._shakeup.mix import Mix
from nbshake._shakeup.sampler_factory import SamplingDesign
from nbshake._shift.strata import build_strata
from nbshake._typing import IntArray

_MIN_RETAINED_VARIANCE_SHARE = 0.5


def average_shift_within_groups(
    design: SamplingDesign, metric_groups: MetricGroups | None
) -> tuple[SamplingDesign, list[Diagnostic]]:
    """Give each board group the mean weight of its rows. A diagnostic means that the result is rough."""
    if metric_groups is None or not design.shift_varies_within_groups:
        return design, []
    assert design.mix is not None and design.groups is not None
    mix = _stratify_groups(design.mix, design.groups.codes)
    design_by_group = replace(design, mix=mix)
    row_variance = design.mix.row_weights.var()
    retained_variance = mix.row_weights.var()
    if retained_variance >= _MIN_RETAINED_VARIANCE_SHARE * row_variance:
        return design_by_group, []
    message = (
        f"group_by scores whole groups of {format_values(metric_groups.names)}, so shift can weight only whole groups, "
        f"which retains {retained_variance / row_variance:.0%} of the variance of its row weights. The forecast omits "
        "the rest of the shift."
    )
    return design_by_group, [Diagnostic(DiagnosticKind.AVERAGED_SHIFT, message)]


def _stratify_groups(mix: Mix, group_codes: IntArray) -> Mix:
    """Return strata of the groups' mean row weight. Each stratum's share is the total weight of its rows."""
    group_shares = np.bincount(group_codes, mix.row_weights)
    mean_weights = group_shares / np.bincount(group_codes)
    test_quantiles = np.quantile(mean_weights, np.linspace(0, 1, 501), weights=group_shares, method="inverted_cdf")
    group_strata, _ = build_strata(mean_weights, test_quantiles)
    return replace(
        mix,
        strata=group_strata[group_codes],
        shares=np.bincount(group_strata, group_shares),
        description=f"{mix.description}, by each group's mean weight",
    )
