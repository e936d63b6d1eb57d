"""Reads whatever a teacher function returns: labels or probabilities, in any usual container."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

Reply: TypeAlias = dict[str, float]
"""Each label's probability. It is empty if the text has no answer."""

_ROUNDING = 0.02


def values(column: Any) -> list[Any]:
    """The rows of a list, an array, a tensor, a column or a data frame."""
    if hasattr(column, "to_dicts"):
        return list(column.to_dicts())
    if hasattr(column, "columns") and hasattr(column, "to_dict"):
        return list(column.to_dict("records"))
    return [_plain(row) for row in _plain(column)]


def _plain(value: Any) -> Any:
    convert = getattr(value, "to_pylist", None) or getattr(value, "tolist", None)
    return convert() if convert else value


def spelled(label: Any) -> str:
    """A label as a file would spell it, or nothing if it is missing."""
    label = _plain(label)
    if label is None or type(label).__name__ == "NAType" or label != label:
        return ""
    if isinstance(label, bool | list | tuple):
        return json.dumps(label, ensure_ascii=False, default=str)
    if isinstance(label, float) and label.is_integer():
        return str(int(label))
    return str(getattr(label, "value", label)).strip()  # An enum has a value.


def read(returned: Any, count: int, classes: Sequence[str]) -> list[Reply]:
    """`classes` name the columns of probabilities, if their names are known."""
    if isinstance(returned, str | bytes | Mapping) or not isinstance(returned, Iterable):
        raise TypeError(
            f"the teacher returned {type(returned).__name__}; it gets a list of texts, and must "
            "return a label or probabilities for each"
        )
    rows = values(returned)
    if len(rows) != count:
        raise ValueError(f"the teacher was given {count} texts, and returned {len(rows)} answers")
    return [_reply(row, classes) for row in rows]


def _reply(row: Any, classes: Sequence[str]) -> Reply:
    if isinstance(row, Mapping):
        if "label" in row and (len(row) == 1 or not isinstance(row["label"], float)):
            return _reply(row["label"], classes)
        if "labels" in row and "scores" in row:  # From transformers' zero-shot pipeline.
            return _probabilities(row["labels"], row["scores"])
        return _probabilities(list(row), list(row.values()))
    if isinstance(row, list | tuple):
        return _of_list(values(row), classes)
    if isinstance(row, float) and 0 < row < 1:
        return _of_list([1 - row, row], classes)
    label = spelled(row)
    is_index = isinstance(row, int | float) and label.isdigit() and label not in classes
    if is_index and int(label) < len(classes) and not any(name.isdigit() for name in classes):
        label = classes[int(label)]
    return {label: 1.0} if label else {}


def _of_list(row: list[Any], classes: Sequence[str]) -> Reply:
    if len(row) == 1:
        return _reply(row[0], classes)
    if row and all(isinstance(item, Mapping) and "score" in item for item in row):
        return _probabilities([item["label"] for item in row], [item["score"] for item in row])
    if not row or not all(isinstance(item, int | float) for item in row):
        raise TypeError("the teacher must give a text one label, or a probability for each label")
    if classes and len(classes) != len(row):
        raise ValueError(f"the teacher gave {len(row)} probabilities for the labels {classes}")
    return _probabilities(classes or range(len(row)), row)


def _probabilities(labels: Iterable[Any], given: Iterable[Any]) -> Reply:
    shares = [float(share) for share in given]
    total = sum(shares)
    if not shares or math.isnan(total):
        return {}
    if min(shares) < 0 or abs(total - 1) > _ROUNDING:
        raise ValueError(
            f"the teacher gave the scores {shares[:5]}, which are not probabilities that add up "
            "to 1; apply a softmax, or return the label"
        )
    return {spelled(label): share / total for label, share in zip(labels, shares, strict=True)}
