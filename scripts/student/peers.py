"""Other cheap classifiers, trained on the teacher's labels. Each gives a confidence and a label."""

import re
from pathlib import Path

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
Guesses = list[tuple[float, str]]


def fast_text(train: list[str], labels: list[str], test: list[str], folder: Path) -> Guesses:
    """Bigrams, with the epochs and the rate that do best on a tenth of the training texts."""
    import fasttext

    def words(text: str) -> str:
        return " ".join(re.findall(r"\w+|[^\w\s]", text.lower()))

    lines = [f"__label__{label} {words(text)}\n" for text, label in zip(train, labels, strict=True)]
    held, fitted = folder / "fasttext-held.txt", folder / "fasttext-fitted.txt"
    held.write_text("".join(lines[: len(lines) // 10]), encoding="utf-8")
    fitted.write_text("".join(lines[len(lines) // 10 :]), encoding="utf-8")
    models = (
        fasttext.train_supervised(
            str(fitted), wordNgrams=2, dim=20, epoch=epochs, lr=rate, verbose=0
        )
        for epochs, rate in [(3, 0.2), (5, 0.5), (20, 0.5)]
    )
    model = max(models, key=lambda model: model.test(str(held))[1])
    names, shares = model.predict([words(text) for text in test])
    pairs = zip(shares, names, strict=True)
    return [(float(share[0]), name[0].removeprefix("__label__")) for share, name in pairs]


def model2vec(train: list[str], labels: list[str], test: list[str], folder: Path) -> Guesses:
    """Its own distillation and its own trainer, both with their defaults."""
    from model2vec import StaticModel
    from model2vec.distill import distill
    from model2vec.train import StaticModelForClassification

    if not (static := folder / "model2vec").exists():
        distill(model_name=ENCODER).save_pretrained(static)
    model = StaticModelForClassification.from_static_model(
        model=StaticModel.from_pretrained(static)
    )
    model.fit(train, labels)
    return [
        (float(row.max()), str(model.classes[row.argmax()])) for row in model.predict_proba(test)
    ]
