"""Options that several commands share."""

from nbshake._commands.option import Arity, Inference, Kind, Option, Target

# fmt: off
GROUP = Option("group", Kind.COLUMNS, "COL", "rows that share a value in any of these columns are never divided",
               Arity.ONE_OR_MORE, accepts_false=True, inference=Inference.GROUP_COLUMN)
TIME = Option("time", Kind.COLUMNS, "COL", "each row's date or time", inference=Inference.TIME_COLUMN)
SEP = Option("sep", Kind.SEPARATOR, "S", "the separator between joined labels, or False for none",
             label="Label separator", placeholder="inferred")
SEED = Option("seed", Kind.NUMBER, "N", "the random seed", default=0)
TRUTH = Option("truth", Kind.COLUMNS, "COL", "the target columns that the models predict", Arity.ONE_OR_MORE,
               mistaken_flags=("--target",), inference=Inference.TARGET_COLUMNS)
PRED = Option("pred", Kind.MODELS, "MODEL", "out-of-fold predictions: columns, ranges or variables", Arity.ONE_OR_MORE,
              label="Predictions")
ON = Option("on", Kind.JOIN_KEYS, "COL", "the id columns that join prediction frames; DATA_COL=PRED_COL if renamed",
            Arity.ONE_OR_MORE)
WEIGHT = Option("weight", Kind.COLUMNS, "COL", "a weight per row", label="Row weight")
METRIC = Option("metric", Kind.METRIC, "M", "a name such as auc, or a variable that holds a function or a Metric")
METRIC_OPTIONS = (
    Option("metric_weights", Kind.WEIGHTS, "W", "a weight per truth column (2 1 1), or per class (15=2 64=2)",
           Arity.ONE_OR_MORE, target=Target.METRIC, parameter="weights"),
    Option("threshold", Kind.NUMBER, "X", "the decision threshold for probabilities", default=0.5,
           target=Target.METRIC),
    Option("pos_label", Kind.LABEL, "CLASS", "the positive class of a binary target", target=Target.METRIC),
    Option("group_by", Kind.COLUMNS, "COL", "average the metric over the groups of these columns", Arity.ONE_OR_MORE,
           target=Target.METRIC, label="Mean over groups", form_position=(2, 7)),
    Option("extra_columns", Kind.COLUMNS, "COL", "columns that a metric function needs beside the truth",
           Arity.ONE_OR_MORE, target=Target.METRIC, label="Extra columns"),
)
# fmt: on
