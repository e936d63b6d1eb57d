"""`emb-gam classify --max-disagreement`, on a column."""

from collections.abc import Mapping

from embgam import _native
from embgam._columns import Column, Path, index_of, native_texts
from embgam._learn import arguments
from embgam._predictions import Predictions


def classify(
    column: Column,
    *,
    model: Path | None = None,
    config: Path | None = None,
    max_disagreement: float | None = None,
    max_miss: Mapping[str, float] | None = None,
    **flags: object,
) -> Predictions:
    """Answers a column, and asks the teacher about only as many texts as the promise needs.

    The teacher is `model`, or the fallback in `config`. Other keywords are the command's flags,
    such as `max_calls=5000` or `cache_dir="cache"`.
    """
    if (model is None) == (config is None):
        raise TypeError("name the teacher with either model= or config=")
    flags |= {"model": model, "config": config}
    flags |= {"max_disagreement": max_disagreement, "max_miss": max_miss}
    answers, labels = _native.classify(list(arguments(flags)), native_texts(column))
    return Predictions(answers, labels, index_of(column))
