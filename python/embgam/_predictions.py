"""The answers to a column of texts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from html import escape
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any, overload

from embgam import _explanation, _native
from embgam._explanation import Explanation, as_block

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

_DRAWN_ROWS = 10


@dataclass(frozen=True, slots=True)
class Prediction:
    """The answer to one text. A missing text has `None` for all.

    A text that the teacher cannot answer has only its route, `unanswered`.
    """

    label: str | None = None
    confidence: float | None = None
    route: str | None = None
    """`dictionary`, `student`, `fallback`, `remembered`, `corrected`, `degraded`, `abstained` or
    `unanswered`."""
    probabilities: dict[str, float] | None = field(default=None, repr=False)
    truncated: bool = field(default=False, repr=False)
    """Only the start of the text was read."""
    explanation: Explanation | None = field(default=None, repr=False)
    labels: list[str] | None = field(default=None, repr=False)
    """From a multi-label classifier, all that apply. `label` is the likeliest."""

    def _repr_html_(self) -> str:
        if self.label is None:
            return f"<p>{self.route or 'no text'}</p>"
        heading = f"<p><b>{escape(self.label)}</b> {self.confidence:.4f}, {self.route}</p>"
        return as_block(heading + (self.explanation._repr_html_() if self.explanation else ""))


class Predictions(Sequence[Prediction]):
    """One `Prediction` for each text, held as the Arrow columns label, confidence and route."""

    def __init__(self, answers: _native.Answers, labels: list[str], index: Any = None) -> None:
        self._answers, self._labels, self._index = answers, labels, index

    def __len__(self) -> int:
        return len(self._answers)

    @overload
    def __getitem__(self, row: int) -> Prediction: ...
    @overload
    def __getitem__(self, row: slice) -> list[Prediction]: ...
    def __getitem__(self, row: int | slice) -> Prediction | list[Prediction]:
        rows = range(len(self))[row]
        return self._prediction(rows) if isinstance(rows, int) else [*map(self._prediction, rows)]

    def __iter__(self) -> Iterator[Prediction]:
        return map(self._prediction, range(len(self)))

    def _prediction(self, row: int) -> Prediction:
        found = self._answers.row(row)
        if found is None:
            return Prediction()
        answer, route, probabilities, truncated, explained = found
        if answer is None:
            return Prediction(route=route)
        label, confidence = answer
        # A function may show a new label at any row, so the two may differ in length.
        by_label = dict(zip(self._labels, chain(probabilities, repeat(0.0)), strict=False))
        explanation = _explanation.parse(*explained) if explained else None
        labels = self._answers.labels(row)
        return Prediction(label, confidence, route, by_label, truncated, explanation, labels)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._answers.stream()

    def to_arrow(self) -> "pyarrow.Table":
        import pyarrow

        return pyarrow.RecordBatchReader.from_stream(self).read_all()

    def to_polars(self) -> "polars.DataFrame":
        import polars

        return polars.DataFrame(_Stream(self._answers))

    def to_pandas(self) -> "pandas.DataFrame":
        """With the index of the Series that was classified. Needs pyarrow."""
        frame = self.to_arrow().to_pandas()
        return frame if self._index is None else frame.set_axis(self._index)

    def __reduce__(self) -> tuple[type[list[Prediction]], tuple[list[Prediction]]]:
        """A worker's result arrives as a list."""
        return list, (list(self),)

    def __repr__(self) -> str:
        return f"<Predictions, {self._answers.summary()}>"

    def _repr_html_(self) -> str:
        drawn = "".join(prediction._repr_html_() for prediction in self[:_DRAWN_ROWS])
        return f"{drawn}<p><small>{self._answers.summary()}</small></p>"


@dataclass
class _Stream:
    """Polars would read a sequence row by row."""

    answers: _native.Answers

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.answers.stream()
