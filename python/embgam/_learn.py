"""`emb-gam learn`, in a process of its own: Ctrl-C can stop it, and its memory goes with it."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

from embgam._columns import Column, Path, native_texts
from embgam._native import Error

_FAILURE = "error: "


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
    with tempfile.TemporaryFile("w+", encoding="utf-8") as rows:
        if isinstance(data, str | os.PathLike):
            if labels is not None:
                raise TypeError("a file has its own labels; pass logged_labels=True to use them")
            flags["data"] = data
        else:
            _write_rows(data, labels, rows)
            flags |= {"data": "-", "format": "jsonl"}
            if labels is not None:
                flags["logged_labels"] = True
        outcome: dict[str, Any] = json.loads(_run(["learn", *_arguments(flags)], rows))
    return outcome


def _write_rows(column: Column, labels: Any, file: IO[str]) -> None:
    texts = native_texts(column).to_list()
    answers = [None] * len(texts) if labels is None else _values(labels)
    if len(answers) != len(texts):
        raise ValueError(f"there are {len(texts)} texts and {len(answers)} labels")
    for text, label in zip(texts, answers, strict=True):
        if text is not None:
            # What JSON does not know here is pandas' NA, or one of NumPy's numbers.
            row = json.dumps({"text": text, "label": label}, default=_plain)
            file.write(row + "\n")
    file.seek(0)


def _values(column: Any) -> list[object]:
    return list(column.to_pylist() if hasattr(column, "to_pylist") else column)


def _plain(value: Any) -> object:
    if type(value).__name__ == "NAType":
        return None
    return value.item() if hasattr(value, "item") else str(value)


def _arguments(flags: Mapping[str, object]) -> Iterator[str]:
    for name, value in flags.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(value, Mapping):
            yield from (f"{flag}={key}={item}" for key, item in value.items())
        elif value is True:
            yield flag
        elif value is not None and value is not False:
            yield f"{flag}={os.fspath(value) if isinstance(value, os.PathLike) else value}"


def _run(arguments: list[str], stdin: IO[str]) -> str:
    command = [sys.executable, "-m", "embgam", *arguments]
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8") as stdout,
        subprocess.Popen(
            command,
            stdin=stdin,
            stdout=stdout,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        ) as process,
    ):
        assert process.stderr is not None
        failure = ""
        try:
            # A notebook shows `sys.stderr`, and not what a child writes.
            for line in process.stderr:
                if failure or line.startswith(_FAILURE):
                    failure += line
                else:
                    sys.stderr.write(line)
            status = process.wait()
        finally:
            process.kill()
        if status != 0:
            message = failure.removeprefix(_FAILURE).split("\n\nUsage:")[0].strip()
            raise Error(message or f"emb-gam learn ended with status {status}")
        stdout.seek(0)
        return stdout.read()
