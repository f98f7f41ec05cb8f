"""Build a Metric from `--metric` and its options."""

from dataclasses import replace

from nbshake._commands.command import Arguments, Invocation
from nbshake._commands.common_options import METRIC
from nbshake._commands.option import Target
from nbshake._commands.variables import is_variable, resolve_variable
from nbshake._diagnostics import InputError
from nbshake._metrics.metric import Metric, read_metric
from nbshake._metrics.registry import find_metric


def resolve_metric(invocation: Invocation, arguments: Arguments) -> Metric:
    """Return the metric with its options applied. A built-in metric takes precedence over a variable of its name."""
    token = arguments[METRIC.name]
    try:
        metric = Metric(find_metric(token).name)
    except InputError:
        if not token.startswith("@") and not is_variable(token, invocation.scope):
            raise
        metric = read_metric(resolve_variable(token, invocation.scope, METRIC.flag))
    return replace(metric, **invocation.command.specification.select_arguments(arguments, Target.METRIC))
