#!/usr/bin/env python3
"""Plant a rule in a corpus, finetune a model on it, and recover the rule with `emb-gam rules`.

Prints the figures as JSON. The notes, the model, the rules and their page stay in OUT.
"""

import argparse
import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from planted_corpus import INFECTIONS, NEGATIONS, SIGNS, Note, write_notes
from planted_model import finetune_minilm, train_tiny_bert


@dataclass(frozen=True)
class Size:
    make_model: Callable[[list[Note], Path], None]
    fillers: int
    finetuning: int
    train: int
    test: int
    ranked: int


FULL = Size(finetune_minilm, fillers=3, finetuning=8000, train=6000, test=1000, ranked=200)
SMALL = Size(train_tiny_bert, fillers=2, finetuning=16000, train=2000, test=1000, ranked=100)


def save(notes: list[Note], path: Path) -> Path:
    rows = [f"{' '.join(note.words)}\t{note.label}\n" for note in notes]
    path.write_text("text\tlabel\n" + "".join(rows), encoding="utf-8")
    return path


def explain(emb_gam: Path, out: Path, name: str, *flags: str | Path) -> tuple[Any, list[Any]]:
    """The command's report, and each text's saliency."""
    saliency = out / f"{name}.saliency.jsonl"
    files = ["--out", str(out / f"{name}.rules.json"), "--save-saliency", str(saliency)]
    command = [emb_gam, "rules", "--model", out / "model", "--json", *files, *flags]
    report = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout
    _header, *rows = saliency.read_text(encoding="utf-8").splitlines()
    return json.loads(report), [json.loads(row) for row in rows]


def planted_on_top(note: Note, row: Any) -> float:
    """With k planted words in a note: their share among its k words of largest importance."""
    if row["words"] != note.words:
        raise ValueError(f"emb-gam split {note.words} as {row['words']}")
    ranked = sorted(range(len(note.words)), key=lambda at: -abs(row["importances"][at]))
    return fmean(note.planted[at] for at in ranked[: sum(note.planted)])


def rank_poolings(emb_gam: Path, out: Path, notes: list[Note]) -> dict[str, float]:
    texts = save(notes, out / "ranked.tsv")
    shares = {"chance": fmean(fmean(note.planted) for note in notes)}
    for gradient in ["relevance", "plain"]:
        for pooling in ["dot", "sum", "l2"]:
            flags = ["--gradient", gradient, "--pooling", pooling]
            _, rows = explain(emb_gam, out, f"{gradient}-{pooling}", "--train", texts, *flags)
            pairs = zip(notes, rows, strict=True)
            shares[f"{gradient} {pooling}"] = fmean(planted_on_top(*pair) for pair in pairs)
    return shares


def conditions_on_planted_words(report: Any) -> float:
    planted = {*INFECTIONS, *SIGNS, *NEGATIONS}
    groups = [group for rule in report["list"] for group in [*rule["when"], rule["unless"]]]
    skipgrams = [term["skipgram"].split() for group in groups for term in group]
    return fmean(not planted.isdisjoint(words) for words in skipgrams)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--emb-gam", type=Path, default=Path("target/release/emb-gam"))
    parser.add_argument("--small", action="store_true", help="a tiny BERT in place of MiniLM")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    size, out = SMALL if args.small else FULL, args.out

    out.mkdir(parents=True, exist_ok=True)
    notes = write_notes(size.test + size.train + size.finetuning, size.fillers, args.seed)
    test, train = notes[: size.test], notes[size.test : size.test + size.train]
    torch.manual_seed(args.seed)
    size.make_model(notes[-size.finetuning :], out / "model")

    files = ["--train", save(train, out / "train.tsv"), "--test", save(test, out / "test.tsv")]
    page = ["--report", str(out / "planted.html")]
    report, rows = explain(args.emb_gam, out, "planted", *map(str, files), *page)
    answers = zip(test, rows[-size.test :], strict=True)
    figures = {
        "model_accuracy": fmean(note.label == row["prediction"] for note, row in answers),
        "fidelity": report["fidelity"],
        "baseline_fidelity": report["baseline"]["fidelity"],
        "rules": report["rules"],
        "conditions": report["conditions"],
        "conditions_on_planted_words": conditions_on_planted_words(report),
        "planted_on_top": rank_poolings(args.emb_gam, out, test[: size.ranked]),
        "list": [rule["text"] for rule in report["list"]],
    }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
