"""A cascade in this process, and a client of a router. Both classify alike."""

import functools
import os
import threading
import warnings
from dataclasses import dataclass, replace
from typing import Any

from embgam import _native
from embgam._columns import Column, Path, index_of, native_texts
from embgam._predictions import Predictions
from embgam._replies import Reply
from embgam._teacher import Function, Teacher


@dataclass(frozen=True)
class _Configuration:
    path: str
    classifier: str | None
    threads: int | None
    function: str | None
    """The name of the one that takes the place of the teacher."""
    identity: str | None = None
    """Of the cascade that was loaded first, so that every worker gives the same answers."""

    def open(self) -> _native.Engine:
        engine = _native.Engine.load(self.path, self.classifier, self.threads, self.function)
        if self.identity not in (None, engine.identity):
            raise _native.Error(
                f"{self.path} describes another cascade than when it was loaded; load it again, "
                "or give the job a copy of its folder"
            )
        return engine


@dataclass(frozen=True)
class _Router:
    address: str
    classifier: str | None
    token_file: str | None
    ca_file: str | None

    def open(self) -> _native.Engine:
        return _native.Engine.connect(self.address, self.classifier, self.token_file, self.ca_file)


@functools.lru_cache(maxsize=4)
def _opened_in(pid: int, recipe: _Configuration | _Router) -> _native.Engine:
    """A worker is sent the same pickle with every task, and loads it once."""
    return recipe.open()


@functools.cache
def _lock_of(pid: int) -> threading.Lock:
    return threading.Lock()


class _Classifier:
    _recipe: _Configuration | _Router
    _opened: _native.Engine | None = None

    @property
    def _engine(self) -> _native.Engine:
        # Neither a pickle nor a fork carries its threads.
        pid = os.getpid()
        if self._opened is None or self._opened.pid != pid:
            with _lock_of(pid):
                self._opened = _opened_in(pid, self._recipe)
        return self._opened

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_opened"}

    @property
    def labels(self) -> list[str]:
        return self._engine.labels

    def classify(
        self, texts: Column, *, explain: bool = False, threshold: float = 0
    ) -> Predictions:
        """Answers a list of texts, or a pandas, Polars or Arrow column.

        `threshold` can only raise the cascade's own, which sends more texts to its teacher.
        """
        if not 0 <= threshold <= 1:
            raise ValueError("threshold: give a number from 0 to 1, such as 0.9")
        answers, labels = self._answer(native_texts(texts), explain, threshold)
        if warning := answers.warning():
            warnings.warn(warning, RuntimeWarning, stacklevel=2)
        return Predictions(answers, labels, index_of(texts))

    def _answer(
        self, texts: _native.Texts, explain: bool, threshold: float
    ) -> tuple[_native.Answers, list[str]]:
        return self._engine.classify(texts, explain, threshold, None), self.labels


class Cascade(_Classifier):
    """The cascade that `emb-gam serve` would run, in this process. Threads may share one."""

    def __init__(
        self,
        config: Path,
        *,
        classifier: str | None = None,
        threads: int | None = None,
        teacher: Function | None = None,
    ) -> None:
        if threads is not None and not 1 <= threads <= 1024:
            raise ValueError("threads: give a number from 1 to 1024")
        self._teacher = teacher
        self._undelivered: dict[str, Reply] = {}
        name = None if teacher is None else Teacher(teacher).name
        recipe = _Configuration(os.path.abspath(config), classifier, threads, name)
        self._opened = recipe.open()
        self._recipe = replace(recipe, identity=self._opened.identity)

    @classmethod
    def load(
        cls,
        config: Path,
        *,
        classifier: str | None = None,
        threads: int | None = None,
        teacher: Function | None = None,
    ) -> "Cascade":
        """Reads a router's YAML. `threads` defaults to all the cores that the process may use.

        `teacher` answers the unsure texts in place of the YAML's own. It is a function from a list
        of texts to their labels or probabilities, and runs on the thread that calls `classify`.
        """
        cascade = cls(config, classifier=classifier, threads=threads, teacher=teacher)
        if warning := cascade._engine.warning:
            warnings.warn(warning, RuntimeWarning, stacklevel=2)
        return cascade

    def _answer(
        self, texts: _native.Texts, explain: bool, threshold: float
    ) -> tuple[_native.Answers, list[str]]:
        if self._teacher is None:
            return super()._answer(texts, explain, threshold)
        teacher = Teacher(self._teacher)
        teacher.columns = teacher.columns or self.labels
        teacher.start_with(self.labels)
        # What it answered before an exception is not paid for again.
        earlier, self._undelivered = self._undelivered, {}
        teacher.keep(earlier)
        try:
            return self._engine.classify(texts, explain, threshold, teacher), teacher.labels
        except BaseException:
            self._undelivered |= teacher.replies
            raise


class Client(_Classifier):
    """Calls a running router at `HOST:PORT` or `https://HOST:PORT`, over gRPC."""

    def __init__(
        self,
        address: str,
        *,
        classifier: str | None = None,
        token_file: Path | None = None,
        ca_file: Path | None = None,
    ) -> None:
        token, ca = (
            None if path is None else os.path.abspath(path) for path in (token_file, ca_file)
        )
        self._recipe = _Router(address, classifier, token, ca)
        self._opened = self._recipe.open()
