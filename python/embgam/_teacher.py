"""Any function from texts to labels or probabilities, as the teacher."""

import contextlib
import json
import pathlib
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, TypeAlias

from embgam import _native
from embgam._journal import Journal, digest
from embgam._replies import Reply, read, spelled, values

_TEXTS_PER_CALL = 64
_MOST_LABELS = 1024


class Estimator(Protocol):
    def predict(self, texts: Any, /) -> Any: ...


Function: TypeAlias = Callable[[list[str]], Any] | Estimator


class OutOfClasses(Exception):
    """The function has given more labels than the learner has room for."""


class Teacher:
    """A function for the length of one job. The native half calls it, on the caller's thread."""

    def __init__(self, function: Function, classes: Iterable[object] | None = None) -> None:
        self._function = _callable(function)
        self.name = f"the function {_name(self._function)}"
        named = _own_classes(self._function) if classes is None else values(classes)
        self.columns = [spelled(label) for label in named]
        """The labels of the probabilities that it gives without names."""
        self.fingerprint = ""
        self.replies: dict[str, Reply] = {}
        self.max_calls: int | None = None
        self.spare_classes = 0
        self._room: int | None = None
        self._calls = 0
        self._journal: Journal | None = None
        self.start_with(self.columns)

    def start_with(self, labels: Iterable[str]) -> None:
        """Labels match in any letter case, and those that it gives later come after these."""
        self.labels = list(dict.fromkeys(labels))
        self._classes = {label.lower(): at for at, label in reversed(list(enumerate(self.labels)))}
        self._classes |= {label: at for at, label in enumerate(self.labels)}

    def settle(self, spare_classes: int, expected: Iterable[str] = ()) -> None:
        """Fixes the classes of a learner: the labels so far, and room for some more."""
        self._meet(map(spelled, expected))
        found = sorted(self.labels[len(self.columns) :], key=lambda it: it.zfill(20 * it.isdigit()))
        self.start_with([*self.columns, *found])
        self.spare_classes, self._room = spare_classes, len(self.labels) + spare_classes
        self.fingerprint = digest(json.dumps([self.labels, sorted(self.replies.items())]))

    def __call__(self, texts: list[str]) -> tuple[list[str], list[list[float] | None]]:
        self.ask(texts)
        if self._room is not None and self.spare_classes and len(self.labels) > self._room:
            raise OutOfClasses
        return self.labels, [self._row(self.replies[text]) for text in texts]

    def ask(self, texts: Iterable[str]) -> None:
        new = [text for text in dict.fromkeys(texts) if text not in self.replies]
        for replies in self._call(new):
            if self._journal:
                self._journal.add(replies)
            self.keep(replies)

    def keep(self, replies: dict[str, Reply]) -> None:
        self.replies |= replies
        self._meet(label for reply in replies.values() for label in reply)

    def _meet(self, labels: Iterable[str]) -> None:
        for label in dict.fromkeys(labels):
            at = self._classes.setdefault(label.lower(), len(self.labels))
            if self._classes.setdefault(label, at) == len(self.labels):
                self.labels.append(label)
        if len(self.labels) > _MOST_LABELS:
            raise ValueError(f"the teacher has given over {_MOST_LABELS} different labels")

    @contextlib.contextmanager
    def resuming(self, texts: Iterable[str | None], cache_dir: Any) -> Iterator[None]:
        """Starts with the answers of a job that failed, and leaves its own if it fails too."""
        folder = pathlib.Path(cache_dir or _native.cache_folder())
        code = getattr(self._function, "__code__", None) if "<lambda>" in self.name else None
        identity = [self.name, self.columns, code and (code.co_code, code.co_names)]
        with contextlib.closing(Journal(folder, repr(identity))) as self._journal:
            earlier = self._journal.find(text for text in texts if text is not None)
            if self._has_changed(earlier):
                self._journal.forget(earlier)
            else:
                self.keep(earlier)
            yield
            self._journal.forget(self.replies)

    def _has_changed(self, earlier: dict[str, Reply]) -> bool:
        """A service may disagree with itself, so a change is an answer that differs twice alike."""
        count = min(len(earlier), max(8, len(earlier) // 10), 100)
        now = self._answers(random.sample(list(earlier), count))
        again = self._answers([text for text in now if not _alike(now[text], earlier[text])])
        stayed = sum(_alike(reply, now[text]) for text, reply in again.items())
        went_back = sum(_alike(reply, earlier[text]) for text, reply in again.items())
        return stayed > 2 * went_back + count // 50

    def _answers(self, texts: list[str]) -> dict[str, Reply]:
        return {text: reply for some in self._call(texts) for text, reply in some.items()}

    def _call(self, texts: list[str]) -> Iterator[dict[str, Reply]]:
        self._calls += len(texts)
        if self.max_calls is not None and self._calls > self.max_calls:
            raise _native.Error(
                f"the teacher would have to label {self._calls} texts, which is more than "
                "max_calls. The answers so far are kept; raise it to go on"
            )
        for start in range(0, len(texts), _TEXTS_PER_CALL):
            some = texts[start : start + _TEXTS_PER_CALL]
            returned = self._function(list(some))
            if not isinstance(returned, Iterator):
                yield dict(zip(some, read(returned, len(some), self.columns), strict=True))
                continue
            # A generator may raise halfway, so each answer is kept as it comes.
            for text, row in zip(some, returned, strict=True):
                yield {text: read([row], 1, self.columns)[0]}

    def _row(self, reply: Reply) -> list[float] | None:
        row = [0.0] * len(self.labels)
        for label, share in reply.items():
            row[self._classes.get(label, self._classes[label.lower()])] += share
        # A made-up text may get a label that no real one has.
        return row[: self._room] if any(row[: self._room]) else None


def _alike(one: Reply, other: Reply) -> bool:
    return all(abs(one.get(label, 0) - other.get(label, 0)) < 1e-3 for label in one | other)


def _callable(given: Any) -> Callable[[list[str]], Any]:
    for function in (getattr(given, "predict_proba", None), given, getattr(given, "predict", None)):
        if callable(function):
            return function  # type: ignore[no-any-return]
    raise TypeError("teacher must be a function of a list of texts; name a model with model=")


def _name(function: Any) -> str:
    function = getattr(function, "func", function)  # A partial has one.
    name: str = getattr(function, "__name__", type(function).__name__)
    return f"{type(function.__self__).__name__}.{name}" if hasattr(function, "__self__") else name


def _own_classes(function: Any) -> list[Any]:
    """Those of the scikit-learn or SetFit model whose method it is."""
    model = getattr(function, "__self__", function)
    classes = values(getattr(getattr(model, "model_head", model), "classes_", []))
    names = getattr(model, "labels", None) if hasattr(model, "model_head") else None
    return list(names) if names and classes in ([], list(range(len(names)))) else classes
