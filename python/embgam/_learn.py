"""`emb-gam learn`, in this process."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from embgam import _native
from embgam._columns import Column, Path, native_texts


def learn(
    data: Path | Column,
    config: Path,
    *,
    model: Path | None = None,
    labels: Iterable[object] | None = None,
    max_disagreement: float | None = None,
    max_miss: Mapping[str, float] | None = None,
    **flags: object,
) -> dict[str, Any]:
    """Learns a certified cascade from a file or a column of texts, and writes `config`.

    `labels` are the teacher's past answers to a column's texts, so that it is not called. Other
    keywords are the command's flags, such as `no_student=True` or `report="report.html"`.

    Returns what `emb-gam learn --json` prints, with `coverage` and `disagreement`.
    """
    flags |= {"config": config, "model": model, "json": True}
    flags |= {"max_disagreement": max_disagreement, "max_miss": max_miss}
    rows = None
    if isinstance(data, str | os.PathLike):
        if labels is not None:
            raise TypeError("a file has its own labels; pass logged_labels=True to use them")
        flags["data"] = data
    else:
        rows, flags["data"] = _rows(data, labels), "<column>"
        if labels is not None:
            flags["logged_labels"] = True
    outcome: dict[str, Any] = json.loads(_native.learn(list(arguments(flags)), rows))
    return outcome


def _rows(column: Column, labels: Any) -> list[tuple[str, str]]:
    texts = native_texts(column).to_list()
    answers = [None] * len(texts) if labels is None else _values(labels)
    if len(answers) != len(texts):
        raise ValueError(f"there are {len(texts)} texts and {len(answers)} labels")
    rows = zip(texts, answers, strict=True)
    return [(text, _cell(label)) for text, label in rows if text is not None]


def _values(column: Any) -> list[object]:
    return list(column.to_pylist() if hasattr(column, "to_pylist") else column)


def _cell(label: Any) -> str:
    """A label as a file would spell it."""
    if hasattr(label, "tolist"):  # NumPy's
        label = label.tolist()
    if label is None or type(label).__name__ == "NAType" or label != label:
        return ""
    if isinstance(label, bool | list | tuple):
        return json.dumps(label, ensure_ascii=False, default=str)
    return str(label)


def arguments(flags: Mapping[str, object]) -> Iterator[str]:
    for name, value in flags.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(value, Mapping):
            yield from (f"{flag}={key}={item}" for key, item in value.items())
        elif value is True:
            yield flag
        elif value is not None and value is not False:
            yield f"{flag}={os.fspath(value) if isinstance(value, os.PathLike) else value}"
