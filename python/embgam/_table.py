"""`emb-gam classify --max-disagreement`, on a column."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from embgam import _native
from embgam._columns import Column, Path, index_of, native_texts
from embgam._learn import arguments
from embgam._predictions import Predictions
from embgam._teacher import Function, OutOfClasses, Teacher

_FIRST_TEXTS = 100
"""The learner would ask about these anyway."""


def classify(
    column: Column,
    *,
    model: Path | None = None,
    config: Path | None = None,
    teacher: Function | None = None,
    candidate_labels: Iterable[object] | None = None,
    max_disagreement: float | None = None,
    max_miss: Mapping[str, float] | None = None,
    **flags: Any,
) -> Predictions:
    """Answers a column, and asks the teacher about only as many texts as the promise needs.

    The teacher is `model`, the one in `config`, or `teacher`: a function from a list of texts
    to their labels or probabilities. `candidate_labels` are those that an NLI model chooses among,
    or the names of the function's columns of probabilities. Other keywords are the command's
    flags, such as `max_calls=5000` or `cache_dir="cache"`.
    """
    if sum(given is not None for given in (model, config, teacher)) != 1:
        raise TypeError("name the teacher with either model= or config=, or give it as teacher=")
    flags |= {"model": model, "config": config}
    flags |= {"max_disagreement": max_disagreement, "max_miss": max_miss}
    texts, names = native_texts(column), flags.pop("labels", candidate_labels)
    if teacher is None:
        answers, labels = _native.classify(list(arguments(flags | {"labels": names})), texts, None)
    else:
        function = Teacher(teacher, names)
        answers, labels = _classify_by(function, flags, texts), function.labels
    return Predictions(answers, labels, index_of(column))


def _classify_by(teacher: Teacher, flags: dict[str, Any], texts: _native.Texts) -> _native.Answers:
    teacher.max_calls = flags.pop("max_calls", None)
    with teacher.resuming(texts.to_list(), flags.get("cache_dir")):
        teacher.ask(texts.first_asked(_FIRST_TEXTS))
        spare_classes = _spare_classes(teacher)
        while True:
            teacher.settle(spare_classes, flags["max_miss"] or ())
            # A cached answer might be another function's, so no cache outlives the job.
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
                try:
                    given = list(arguments(flags | {"cache_dir": cache}))
                    return _native.classify(given, texts, teacher)[0]
                except OutOfClasses:
                    spare_classes = 2 * max(spare_classes, _spare_classes(teacher))


def _spare_classes(teacher: Teacher) -> int:
    """For the labels that are yet to come: twice Chao's estimate of them, and a few more."""
    answers = Counter(max(it, key=it.__getitem__) for it in teacher.replies.values() if it)
    times = Counter(answers.values())
    return 4 + times[1] * (times[1] - 1) // (times[2] + 1)
