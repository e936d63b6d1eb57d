#!/usr/bin/env python3
"""Compare every kind of dictionary, and fastText, as stand-ins for one model.

    scripts/compare_dictionaries.py --model MODEL --train train.tsv --validation validation.tsv

The files are TSV with the header text, label. Prints a Markdown table. Needs fasttext-wheel.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import fasttext

METHODS = ["served", "paper", "tf-idf", "bag-of-ngrams"]
# fastText's default of 5 epochs at 0.1 is far too little for a few thousand texts.
FASTTEXT_SCHEDULES = [(10, 0.5), (25, 0.5), (25, 1.0)]
ROUNDS = 5
ROUND_SECONDS = 0.3

Rows = list[tuple[str, str]]
# A label in lower case, and its probability.
Answers = list[tuple[str, float]]


@dataclass
class Contender:
    name: str
    answers: Answers
    measure_speed: Callable[[], float]


def read_rows(path: Path) -> Rows:
    lines = path.read_text(encoding="utf-8").rstrip("\n").split("\n")[1:]
    return [(text, label.lower()) for text, label in (line.split("\t") for line in lines)]


def run(*command: str | Path) -> list[Any]:
    done = subprocess.run([*command, "--json"], check=True, stdout=subprocess.PIPE)
    return [json.loads(line) for line in done.stdout.splitlines()]


def classify(args: argparse.Namespace, *source: str | Path) -> Answers:
    rows = run(args.emb_gam, "classify", *source, "--input", args.validation)
    return [(row["label"].lower(), row["confidence"]) for row in rows]


def dictionary_speed(args: argparse.Namespace, path: Path) -> float:
    flags = ["--in-process", "--seconds", str(ROUND_SECONDS)]
    [report] = run(args.emb_gam, "bench", "--dictionary", path, "--data", args.validation, *flags)
    return float(report["runs"][0]["texts_per_second"])


def dictionaries(args: argparse.Namespace, folder: Path) -> Iterator[Contender]:
    for method in args.methods:
        path = folder / f"{method}.egam"
        flags = ["--train", args.train, "--model", args.model, "--method", method]
        run(args.emb_gam, "fit", *flags, "--out", path)
        answers = classify(args, "--dictionary", path)
        yield Contender(method, answers, partial(dictionary_speed, args, path))


def train_fasttext(rows: Rows, folder: Path, epochs: int, rate: float) -> Any:
    path = folder / "fasttext.txt"
    path.write_text("".join(f"__label__{label} {text}\n" for text, label in rows), encoding="utf-8")
    return fasttext.train_supervised(
        str(path), wordNgrams=3, epoch=epochs, lr=rate, thread=1, verbose=0
    )


def fasttext_answers(model: Any, rows: Rows) -> Answers:
    labels, shares = model.predict([text for text, _ in rows])
    pairs = zip(labels, shares, strict=True)
    return [(label[0].removeprefix("__label__"), float(share[0])) for label, share in pairs]


def fasttext_speed(model: Any, rows: Rows) -> float:
    """Calls its C++ batch loop directly, so that the Python wrapper is not timed."""
    lines = [text + "\n" for text, _ in rows]
    started, answered = time.perf_counter(), 0
    while (seconds := time.perf_counter() - started) < ROUND_SECONDS:
        answered += len(model.f.multilinePredict(lines, 1, 0.0, "strict")[0])
    return answered / seconds


def fasttext_contender(train: Rows, validation: Rows, folder: Path) -> Contender:
    held_out = train[::5]
    rest = [row for at, row in enumerate(train) if at % 5]

    def held_out_accuracy(schedule: tuple[int, float]) -> float:
        answers = fasttext_answers(train_fasttext(rest, folder, *schedule), held_out)
        return accuracy(answers, held_out)

    model = train_fasttext(train, folder, *max(FASTTEXT_SCHEDULES, key=held_out_accuracy))
    speed = partial(fasttext_speed, model, validation)
    return Contender("fastText, trigrams", fasttext_answers(model, validation), speed)


def accuracy(answers: Answers, rows: Rows) -> float:
    return statistics.mean(a == b for (a, _), (_, b) in zip(answers, rows, strict=True))


def coverage(answers: Answers, teacher: Answers, rate: float) -> float:
    """The most that any threshold answers while it differs from the teacher on `rate` of all."""
    pairs = zip(answers, teacher, strict=True)
    ranked = sorted((-confidence, label != theirs) for (label, confidence), (theirs, _) in pairs)
    answered = losses = 0
    for _, group in groupby(ranked, key=lambda text: text[0]):
        differs = [lost for _, lost in group]
        losses += sum(differs)
        if losses > rate * len(ranked):
            break
        answered += len(differs)
    return answered / len(ranked)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("--model", required=True)
    parser.add_argument("--train", type=Path, required=True)
    parser.add_argument("--validation", type=Path, required=True)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    built = Path(__file__).resolve().parents[1] / "target/release/emb-gam"
    parser.add_argument("--emb-gam", type=Path, default=built)
    args = parser.parse_args()

    train, validation = read_rows(args.train), read_rows(args.validation)
    teacher = classify(args, "--model", args.model)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        contenders = [*dictionaries(args, folder), fasttext_contender(train, validation, folder)]
        # Interleaved, so that a busy moment slows them all.
        rounds = [[one.measure_speed() for one in contenders] for _ in range(ROUNDS)]

    print("| | accuracy | coverage at 1% | at 2% | texts/s, one thread |\n|---|---|---|---|---|")
    for one, speeds in zip(contenders, zip(*rounds, strict=True), strict=True):
        shares = [accuracy(one.answers, validation)]
        shares += [coverage(one.answers, teacher, rate) for rate in (0.01, 0.02)]
        cells = " | ".join(f"{share:.1%}" for share in shares)
        print(f"| {one.name} | {cells} | {statistics.median(speeds):,.0f} |")
    print(f"| the model | {accuracy(teacher, validation):.1%} | | | |")


if __name__ == "__main__":
    main()
