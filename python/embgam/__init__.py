"""Answers easy texts from an explainable dictionary or a tiny student, the rest with your model."""

from embgam._classifiers import Cascade, Client
from embgam._explanation import Explanation, Reason
from embgam._learn import learn
from embgam._native import Error, __version__
from embgam._predictions import Prediction, Predictions
from embgam._table import classify

__all__ = [
    "Cascade",
    "Client",
    "Error",
    "Explanation",
    "Prediction",
    "Predictions",
    "Reason",
    "__version__",
    "classify",
    "learn",
]
