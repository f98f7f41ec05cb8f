"""Keep the groups of `Metric(group_by=)` whole on the boards."""

from dataclasses import replace

from nbshake._diagnostics import InputError, format_values
from nbshake._metrics.metric_groups import MetricGroups
from nbshake._shakeup.sampler_factory import Groups, SamplingDesign


def add_metric_groups(design: SamplingDesign, metric_groups: MetricGroups | None) -> SamplingDesign:
    """Return `design` with units that divide neither its own groups nor `metric_groups`."""
    if metric_groups is None:
        return design
    names = format_values(metric_groups.names)
    if metric_groups.count < 2:
        raise InputError(f"group_by: {names} has 1 group, and two boards need 2 or more. Use a finer column.")
    if design.times is not None and design.times.axis.has_long_groups(metric_groups.codes):
        raise design.times.build_error(
            f"makes each board a later period, which cannot hold whole groups of group_by, since those of {names} "
            "span much of the data",
            "Add a column of periods to group_by",
        )
    if design.groups is None:
        description = f"hold whole groups of {names} ({metric_groups.count:,})"
        return replace(design, groups=Groups(metric_groups.codes, description))
    codes = metric_groups.merge(design.groups.codes)
    if codes.max() < 1:
        raise InputError(
            f"The groups cross those of group_by ({names}), so keeping both whole leaves 1 group, and two boards need "
            "2 or more. Pass group=False, or a group that contains whole groups of group_by."
        )
    if codes.max() == design.groups.codes.max():
        return design
    description = f"{design.groups.description}, merged into {codes.max() + 1:,} so that those of {names} stay whole"
    return replace(design, groups=Groups(codes, description))
