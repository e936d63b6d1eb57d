"""`emb-gam learn`, in this process."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from embgam import _native
from embgam._columns import Column, Path, native_texts
from embgam._replies import spelled, values
from embgam._teacher import Function, Teacher


def learn(
    data: Path | Column,
    config: Path,
    *,
    model: Path | None = None,
    teacher: Function | None = None,
    labels: Iterable[object] | None = None,
    candidate_labels: Iterable[object] | None = None,
    max_disagreement: float | None = None,
    max_miss: Mapping[str, float] | None = None,
    **flags: object,
) -> dict[str, Any]:
    """Learns a certified cascade from a file or a column of texts, and writes `config`.

    The teacher is `model`, the one in `config`, or `teacher`: a function from a list of texts
    to their labels or probabilities. `candidate_labels` are those that an NLI model chooses among,
    or the names of the function's columns of probabilities.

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
    if teacher is None:
        printed = _native.learn(list(arguments(flags | {"labels": candidate_labels})), rows, None)
    elif model is not None or flags.get("logged_labels"):
        raise TypeError("teacher= takes the place of model= and of logged labels")
    else:
        printed = _learn_from(Teacher(teacher, candidate_labels), flags, rows)
    outcome: dict[str, Any] = json.loads(printed)
    return outcome


def _learn_from(teacher: Teacher, flags: dict[str, Any], rows: list[tuple[str, str]] | None) -> str:
    """Asks about every text first, since only the answers show what the classes are."""
    texts = _native.texts_to_learn(list(arguments(flags)), rows)
    teacher.max_calls = flags.pop("max_calls", None)
    with teacher.resuming(texts, flags.get("cache_dir")):
        teacher.ask(texts)
        if len(teacher.labels) < 2:
            raise _native.Error(
                f"{teacher.name} gave only {teacher.labels}; learning needs two labels"
            )
        teacher.settle(spare_classes=0)
        # The file may be a pipe, so it is not read again.
        return _native.learn(list(arguments(flags)), [(text, "") for text in texts], teacher)


def _rows(column: Column, labels: Any) -> list[tuple[str, str]]:
    texts = native_texts(column).to_list()
    answers = [None] * len(texts) if labels is None else values(labels)
    if len(answers) != len(texts):
        raise ValueError(
            f"there are {len(texts)} texts and {len(answers)} labels; to name the labels that a "
            "teacher chooses among, pass candidate_labels"
        )
    rows = zip(texts, answers, strict=True)
    return [(text, spelled(label)) for text, label in rows if text is not None]


def arguments(flags: Mapping[str, object]) -> Iterator[str]:
    for name, value in flags.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(value, Mapping):
            yield from (f"{flag}={key}={item}" for key, item in value.items())
        elif isinstance(value, Iterable) and not isinstance(value, str):
            yield from (f"{flag}={item}" for item in value)
        elif value is True:
            yield flag
        elif value is not None and value is not False:
            yield f"{flag}={os.fspath(value) if isinstance(value, os.PathLike) else value}"
