from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Route(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ROUTE_UNSPECIFIED: _ClassVar[Route]
    ROUTE_DICTIONARY: _ClassVar[Route]
    ROUTE_FALLBACK: _ClassVar[Route]
    ROUTE_DEGRADED: _ClassVar[Route]
    ROUTE_STUDENT: _ClassVar[Route]
    ROUTE_ABSTAINED: _ClassVar[Route]
    ROUTE_UNANSWERED: _ClassVar[Route]
    ROUTE_REMEMBERED: _ClassVar[Route]
    ROUTE_CORRECTED: _ClassVar[Route]
ROUTE_UNSPECIFIED: Route
ROUTE_DICTIONARY: Route
ROUTE_FALLBACK: Route
ROUTE_DEGRADED: Route
ROUTE_STUDENT: Route
ROUTE_ABSTAINED: Route
ROUTE_UNANSWERED: Route
ROUTE_REMEMBERED: Route
ROUTE_CORRECTED: Route

class ClassifyRequest(_message.Message):
    __slots__ = ("texts", "classifier", "min_threshold", "explain", "probabilities")
    TEXTS_FIELD_NUMBER: _ClassVar[int]
    CLASSIFIER_FIELD_NUMBER: _ClassVar[int]
    MIN_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    texts: _containers.RepeatedScalarFieldContainer[str]
    classifier: str
    min_threshold: float
    explain: bool
    probabilities: bool
    def __init__(self, texts: _Optional[_Iterable[str]] = ..., classifier: _Optional[str] = ..., min_threshold: _Optional[float] = ..., explain: _Optional[bool] = ..., probabilities: _Optional[bool] = ...) -> None: ...

class ClassifyResponse(_message.Message):
    __slots__ = ("predictions", "version", "threshold", "labels")
    PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    predictions: _containers.RepeatedCompositeFieldContainer[Prediction]
    version: str
    threshold: float
    labels: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, predictions: _Optional[_Iterable[_Union[Prediction, _Mapping]]] = ..., version: _Optional[str] = ..., threshold: _Optional[float] = ..., labels: _Optional[_Iterable[str]] = ...) -> None: ...

class ClassifyStreamRequest(_message.Message):
    __slots__ = ("texts", "classifier", "min_threshold", "explain", "probabilities")
    TEXTS_FIELD_NUMBER: _ClassVar[int]
    CLASSIFIER_FIELD_NUMBER: _ClassVar[int]
    MIN_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    texts: _containers.RepeatedScalarFieldContainer[str]
    classifier: str
    min_threshold: float
    explain: bool
    probabilities: bool
    def __init__(self, texts: _Optional[_Iterable[str]] = ..., classifier: _Optional[str] = ..., min_threshold: _Optional[float] = ..., explain: _Optional[bool] = ..., probabilities: _Optional[bool] = ...) -> None: ...

class ClassifyStreamResponse(_message.Message):
    __slots__ = ("predictions", "version", "threshold", "labels")
    PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    predictions: _containers.RepeatedCompositeFieldContainer[Prediction]
    version: str
    threshold: float
    labels: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, predictions: _Optional[_Iterable[_Union[Prediction, _Mapping]]] = ..., version: _Optional[str] = ..., threshold: _Optional[float] = ..., labels: _Optional[_Iterable[str]] = ...) -> None: ...

class Prediction(_message.Message):
    __slots__ = ("label", "confidence", "route", "probabilities", "truncated", "receipt", "explanation", "saliency", "labels", "multi_label")
    LABEL_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    ROUTE_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    TRUNCATED_FIELD_NUMBER: _ClassVar[int]
    RECEIPT_FIELD_NUMBER: _ClassVar[int]
    EXPLANATION_FIELD_NUMBER: _ClassVar[int]
    SALIENCY_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    MULTI_LABEL_FIELD_NUMBER: _ClassVar[int]
    label: str
    confidence: float
    route: Route
    probabilities: _containers.RepeatedScalarFieldContainer[float]
    truncated: bool
    receipt: int
    explanation: Explanation
    saliency: Saliency
    labels: _containers.RepeatedScalarFieldContainer[str]
    multi_label: bool
    def __init__(self, label: _Optional[str] = ..., confidence: _Optional[float] = ..., route: _Optional[_Union[Route, str]] = ..., probabilities: _Optional[_Iterable[float]] = ..., truncated: _Optional[bool] = ..., receipt: _Optional[int] = ..., explanation: _Optional[_Union[Explanation, _Mapping]] = ..., saliency: _Optional[_Union[Saliency, _Mapping]] = ..., labels: _Optional[_Iterable[str]] = ..., multi_label: _Optional[bool] = ...) -> None: ...

class Explanation(_message.Message):
    __slots__ = ("contributions", "runner_up", "intercept", "margin", "temperature", "omitted_contributions", "omitted_weight")
    CONTRIBUTIONS_FIELD_NUMBER: _ClassVar[int]
    RUNNER_UP_FIELD_NUMBER: _ClassVar[int]
    INTERCEPT_FIELD_NUMBER: _ClassVar[int]
    MARGIN_FIELD_NUMBER: _ClassVar[int]
    TEMPERATURE_FIELD_NUMBER: _ClassVar[int]
    OMITTED_CONTRIBUTIONS_FIELD_NUMBER: _ClassVar[int]
    OMITTED_WEIGHT_FIELD_NUMBER: _ClassVar[int]
    contributions: _containers.RepeatedCompositeFieldContainer[Contribution]
    runner_up: str
    intercept: float
    margin: float
    temperature: float
    omitted_contributions: int
    omitted_weight: float
    def __init__(self, contributions: _Optional[_Iterable[_Union[Contribution, _Mapping]]] = ..., runner_up: _Optional[str] = ..., intercept: _Optional[float] = ..., margin: _Optional[float] = ..., temperature: _Optional[float] = ..., omitted_contributions: _Optional[int] = ..., omitted_weight: _Optional[float] = ...) -> None: ...

class Contribution(_message.Message):
    __slots__ = ("ngram", "weight", "start", "end", "scopes")
    NGRAM_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    SCOPES_FIELD_NUMBER: _ClassVar[int]
    ngram: str
    weight: float
    start: int
    end: int
    scopes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, ngram: _Optional[str] = ..., weight: _Optional[float] = ..., start: _Optional[int] = ..., end: _Optional[int] = ..., scopes: _Optional[_Iterable[str]] = ...) -> None: ...

class Saliency(_message.Message):
    __slots__ = ("words", "label", "omitted_words")
    WORDS_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    OMITTED_WORDS_FIELD_NUMBER: _ClassVar[int]
    words: _containers.RepeatedCompositeFieldContainer[WordImportance]
    label: str
    omitted_words: int
    def __init__(self, words: _Optional[_Iterable[_Union[WordImportance, _Mapping]]] = ..., label: _Optional[str] = ..., omitted_words: _Optional[int] = ...) -> None: ...

class WordImportance(_message.Message):
    __slots__ = ("word", "importance", "start", "end")
    WORD_FIELD_NUMBER: _ClassVar[int]
    IMPORTANCE_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    word: str
    importance: float
    start: int
    end: int
    def __init__(self, word: _Optional[str] = ..., importance: _Optional[float] = ..., start: _Optional[int] = ..., end: _Optional[int] = ...) -> None: ...

class FeedbackRequest(_message.Message):
    __slots__ = ("outcomes", "classifier")
    OUTCOMES_FIELD_NUMBER: _ClassVar[int]
    CLASSIFIER_FIELD_NUMBER: _ClassVar[int]
    outcomes: _containers.RepeatedCompositeFieldContainer[Outcome]
    classifier: str
    def __init__(self, outcomes: _Optional[_Iterable[_Union[Outcome, _Mapping]]] = ..., classifier: _Optional[str] = ...) -> None: ...

class Outcome(_message.Message):
    __slots__ = ("receipt", "label", "text", "no_label")
    RECEIPT_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    NO_LABEL_FIELD_NUMBER: _ClassVar[int]
    receipt: int
    label: str
    text: str
    no_label: bool
    def __init__(self, receipt: _Optional[int] = ..., label: _Optional[str] = ..., text: _Optional[str] = ..., no_label: _Optional[bool] = ...) -> None: ...

class FeedbackResponse(_message.Message):
    __slots__ = ("correct", "stored")
    CORRECT_FIELD_NUMBER: _ClassVar[int]
    STORED_FIELD_NUMBER: _ClassVar[int]
    correct: int
    stored: int
    def __init__(self, correct: _Optional[int] = ..., stored: _Optional[int] = ...) -> None: ...

class DescribeRequest(_message.Message):
    __slots__ = ("classifier",)
    CLASSIFIER_FIELD_NUMBER: _ClassVar[int]
    classifier: str
    def __init__(self, classifier: _Optional[str] = ...) -> None: ...

class DescribeResponse(_message.Message):
    __slots__ = ("classifier", "labels", "version", "dictionary_version", "threshold", "class_thresholds", "limits", "classifiers", "memory_bytes", "multi_label")
    class ClassThresholdsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    CLASSIFIER_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    DICTIONARY_VERSION_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    CLASS_THRESHOLDS_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    CLASSIFIERS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    MULTI_LABEL_FIELD_NUMBER: _ClassVar[int]
    classifier: str
    labels: _containers.RepeatedScalarFieldContainer[str]
    version: str
    dictionary_version: str
    threshold: float
    class_thresholds: _containers.ScalarMap[str, float]
    limits: Limits
    classifiers: _containers.RepeatedScalarFieldContainer[str]
    memory_bytes: int
    multi_label: bool
    def __init__(self, classifier: _Optional[str] = ..., labels: _Optional[_Iterable[str]] = ..., version: _Optional[str] = ..., dictionary_version: _Optional[str] = ..., threshold: _Optional[float] = ..., class_thresholds: _Optional[_Mapping[str, float]] = ..., limits: _Optional[_Union[Limits, _Mapping]] = ..., classifiers: _Optional[_Iterable[str]] = ..., memory_bytes: _Optional[int] = ..., multi_label: _Optional[bool] = ...) -> None: ...

class Limits(_message.Message):
    __slots__ = ("max_texts", "max_text_bytes", "max_message_bytes", "max_saliency_texts")
    MAX_TEXTS_FIELD_NUMBER: _ClassVar[int]
    MAX_TEXT_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_MESSAGE_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_SALIENCY_TEXTS_FIELD_NUMBER: _ClassVar[int]
    max_texts: int
    max_text_bytes: int
    max_message_bytes: int
    max_saliency_texts: int
    def __init__(self, max_texts: _Optional[int] = ..., max_text_bytes: _Optional[int] = ..., max_message_bytes: _Optional[int] = ..., max_saliency_texts: _Optional[int] = ...) -> None: ...
