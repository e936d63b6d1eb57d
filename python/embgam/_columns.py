"""What counts as a column of texts."""

import contextlib
import os
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, TypeAlias

from embgam import _native


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class ArrowArray(Protocol):
    def __arrow_c_array__(self, requested_schema: Any = None) -> tuple[object, object]: ...


Column: TypeAlias = Iterable[str | None] | ArrowStream | ArrowArray
Path: TypeAlias = str | os.PathLike[str]


def index_of(texts: Column) -> Any:
    """That of a pandas column. A list's is a method."""
    index = getattr(texts, "index", None)
    return None if callable(index) else index


def native_texts(texts: Any) -> _native.Texts:
    if isinstance(texts, str | bytes):
        raise TypeError("give several texts, such as [text]")
    if isinstance(texts, Mapping) or hasattr(texts, "columns"):
        raise TypeError('give one column of the table, such as table["text"]')
    if hasattr(texts, "__arrow_c_array__"):
        return _native.Texts.from_array(*texts.__arrow_c_array__())
    if hasattr(texts, "__arrow_c_stream__"):
        # pandas needs pyarrow for this, and objects that are all valid strings. Polars
        # exports a column of type Null in a form that Arrow refuses.
        with contextlib.suppress(ImportError, TypeError, ValueError, _native.Error):
            return _native.Texts.from_stream(texts.__arrow_c_stream__())
    return _native.Texts.from_objects(texts)
