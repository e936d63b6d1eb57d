"""Other cheap classifiers, trained on the teacher's labels.

Each gives every test text a label, or `None` where it would ask the teacher.
"""

import json
import random
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import binom

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
BUDGET, RISK = 0.02, 0.05
# TRACER bounds agreement among the texts that it answers. At two thirds of them, this is 2% of all.
TRACER_TARGET = 0.97

Rows = list[tuple[str, str]]
Answers = list[str | None]
Guess = Callable[[list[str]], tuple[Any, Any]]


def encoder_for(train: Rows) -> str:
    return ENGLISH if sum(text.isascii() for text, _ in train) > len(train) / 2 else MULTILINGUAL


def certified(
    train: Rows, test: list[str], fit: Callable[[list[str], list[str]], Guess]
) -> Answers:
    """Fits on most of the rows, and certifies a threshold on the others by the binomial test."""
    rows, held = random.Random(0).sample(train, len(train)), min(len(train) // 4, 20_000)
    guess = fit([text for text, _ in rows[held:]], [label for _, label in rows[held:]])
    shares, classes = guess([text for text, _ in rows[:held]])
    is_wrong = np.asarray(classes)[shares.argmax(1)] != [label for _, label in rows[:held]]
    wrong = [*sorted(shares.max(1)[is_wrong], reverse=True), 0.0]
    allowed = int(np.sum(binom.cdf(np.arange(held), held, BUDGET) <= RISK)) - 1
    threshold = wrong[min(allowed, len(wrong) - 1)] if allowed >= 0 else 1.0
    return [str(classes[row.argmax()]) if row.max() > threshold else None for row in guess(test)[0]]


def tf_idf(train: Rows, test: list[str], folder: Path) -> Answers:
    """Words and pairs of words in English, and otherwise one to three characters."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    unit, longest = ("word", 2) if encoder_for(train) == ENGLISH else ("char", 3)

    def fit(texts: list[str], labels: list[str]) -> Guess:
        terms = TfidfVectorizer(
            analyzer=unit, ngram_range=(1, longest), min_df=2, sublinear_tf=True
        )
        model = make_pipeline(terms, LogisticRegression(C=16, max_iter=300)).fit(texts, labels)
        return lambda texts: (model.predict_proba(texts), model.classes_)

    return certified(train, test, fit)


def model2vec(train: Rows, test: list[str], folder: Path) -> Answers:
    """Its own distillation and its own trainer, both with their defaults."""
    from model2vec import StaticModel
    from model2vec.distill import distill
    from model2vec.train import StaticModelForClassification

    encoder = encoder_for(train)
    if not (static := folder / "model2vec" / encoder).exists():
        distill(model_name=encoder).save_pretrained(static)

    def fit(texts: list[str], labels: list[str]) -> Guess:
        words = StaticModel.from_pretrained(static)
        model = StaticModelForClassification.from_static_model(model=words)
        model.fit(texts, labels)
        return lambda texts: (model.predict_proba(texts), model.classes)

    return certified(train, test, fit)


def embed(texts: list[str], encoder: str) -> Any:
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(encoder), AutoModel.from_pretrained(encoder)
    vectors = np.zeros((len(texts), model.config.hidden_size), np.float32)
    by_length = np.argsort([len(text) for text in texts])
    for rows in np.array_split(by_length, len(texts) // 32 + 1):
        batch = [texts[row] for row in rows]
        tokens = tokenizer(
            batch, padding=True, truncation=True, max_length=256, return_tensors="pt"
        )
        with torch.no_grad():
            states = model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]
        vectors[rows] = torch.nn.functional.normalize(states.sum(1)).numpy()
    return vectors


def tracer(train: Rows, test: list[str], folder: Path) -> Answers:
    """With its own thresholds, and without its tree models, which take hours on many classes."""
    from tracer import FitConfig, fit, load_router

    encoder, trees = encoder_for(train), ("dt", "rf", "et", "gbt", "xgb")
    config = FitConfig(TRACER_TARGET, (TRACER_TARGET,), verbose=False, skip_candidates=trees)
    with tempfile.TemporaryDirectory() as name:
        traces, policy = Path(name, "traces.jsonl"), Path(name, "policy")
        lines = (json.dumps({"input": text, "teacher": label}) + "\n" for text, label in train)
        traces.write_text("".join(lines))
        vectors = embed([text for text, _ in train], encoder)
        if fit(traces, policy, vectors, config).manifest.selected_method is None:
            return [None] * len(test)
        return list(load_router(policy).predict_batch(embed(test, encoder))["labels"])
