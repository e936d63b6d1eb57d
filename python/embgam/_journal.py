"""A teacher function's answers, kept on disk until the job that paid for them has finished.

Nothing says when a function changes, so they are no cache: a finished job removes its own.
"""

import contextlib
import fcntl
import hashlib
import itertools
import json
import os
import pathlib
from collections.abc import Iterable, Mapping
from typing import TextIO

from embgam._replies import Reply


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]


class Journal:
    """A line of JSON for each answer: the digest of its text, and the reply."""

    def __init__(self, folder: pathlib.Path, function: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._file = _first_free(folder / f"unfinished-{digest(function)}")
        self._replies: dict[str, Reply] = {}
        self._file.seek(0)
        for line in self._file:
            with contextlib.suppress(ValueError):  # A killed process may tear its last line.
                key, self._replies[key] = json.loads(line)

    def find(self, texts: Iterable[str]) -> dict[str, Reply]:
        if not self._replies:
            return {}
        return {text: reply for text in texts if (reply := self._replies.get(digest(text)))}

    def add(self, replies: Mapping[str, Reply]) -> None:
        self._write({digest(text): reply for text, reply in replies.items() if reply})

    def forget(self, texts: Iterable[str]) -> None:
        """Leaves only the answers that other jobs had left."""
        for text in texts if self._replies else ():
            self._replies.pop(digest(text), None)
        self._file.truncate(0)
        self._write(self._replies)

    def close(self) -> None:
        self._file.close()

    def _write(self, replies: Mapping[str, Reply]) -> None:
        self._file.write("".join("\n" + json.dumps(entry) for entry in replies.items()))
        self._file.flush()


def _for_owner(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _first_free(stem: pathlib.Path) -> TextIO:
    """Jobs that run at once may have different functions of one name."""
    for number in itertools.count():
        file = open(f"{stem}-{number}.v1", "a+", opener=_for_owner)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            continue
        except OSError:
            pass  # A file system without locks is no reason to stop.
        break
    return file
