"""Rules that turn a blend's scores into classes, fitted to a class metric."""

from nbshake._ensemble.thresholds.rules import DecisionRule, fit_decision_rule

__all__ = ["DecisionRule", "fit_decision_rule"]
