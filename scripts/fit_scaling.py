#!/usr/bin/env python3
"""Measure how the time and memory of `emb-gam fit` grow with the classes and with the n-grams.

Linux only. `ngrams` needs torch and transformers.
"""

import argparse
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmark.options import SST2_MODEL

SST2_NGRAMS = 210_000
WORDS_PER_TEXT = range(5, 36)


@dataclass
class Cost:
    cpu_seconds: float
    peak_megabytes: float
    entries: int
    file_megabytes: float

    HEADER = "CPU time, s | peak memory, MB | entries | file, MB"

    def __str__(self) -> str:
        resources = f"{self.cpu_seconds:.1f} | {self.peak_megabytes:,.0f}"
        return f"{resources} | {self.entries:,} | {self.file_megabytes:.1f}"


def fit(args: argparse.Namespace, scratch: Path, *flags: str | Path) -> Cost:
    out = scratch / "dictionary.egam"
    threads = ["--threads", args.threads] if args.threads else []
    command = [args.emb_gam, "fit", *flags, *threads, "--out", out, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        assert child.stdout
        answer = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit("`emb-gam fit` failed")
    seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
    return Cost(seconds, megabytes, json.loads(answer)["entries"], out.stat().st_size / 1e6)


def by_classes(args: argparse.Namespace, scratch: Path) -> None:
    """Fits the same texts with their labels merged into fewer and fewer groups."""
    rows = [line.split("\t") for line in args.train.read_text("utf-8").splitlines()[1:]]
    position = {label: at for at, label in enumerate(sorted({label for _, label in rows}))}
    config = json.loads((args.model / "config.json").read_text())

    def fit_groups(groups: int) -> Cost:
        lines = [f"{text}\tgroup{position[label] % groups}\n" for text, label in rows]
        train = scratch / "train.tsv"
        train.write_text("".join(["text\tlabel\n", *lines]), "utf-8")
        # With labels in the file and another embedder, the model only names the classes.
        names = {group: f"group{group}" for group in range(groups)}
        (scratch / "config.json").write_text(json.dumps({**config, "id2label": names}))
        return fit(args, scratch, "--train", train, "--model", scratch, "--embedder", args.model)

    # Embedding costs the same for any number of classes, and would hide the growth.
    fit_groups(2)
    print(f"| classes | {Cost.HEADER} |\n" + "|---" * 5 + "|")
    for groups in [*(n for n in (2, 5, 10, 20, 40) if n < len(position)), len(position)]:
        print(f"| {groups} | {fit_groups(groups)} |", flush=True)


def random_texts(words: list[str], ngrams: int) -> list[str]:
    """Draws words by Zipf's law until the texts hold this many distinct n-grams of 1 to 3 words."""
    generator = random.Random(0)
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    texts: list[str] = []
    seen: set[str] = set()
    while len(seen) < ngrams:
        text = generator.choices(words, cum_weights=weights, k=generator.choice(WORDS_PER_TEXT))
        seen.update(" ".join(text[at : at + n]) for n in (1, 2, 3) for at in range(len(text)))
        texts.append(" ".join(text))
    return texts


def write_traffic_and_model(scratch: Path, ngrams: int) -> None:
    """The model has the SST-2 model's width and vocabulary, but one thin layer, and is random."""
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(SST2_MODEL)
    tokens = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
    words = [token for token in tokens if token.isascii() and token.isalpha()]
    texts = random_texts(words, ngrams)
    (scratch / "traffic.txt").write_text("\n".join(texts))

    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(SST2_MODEL, n_layers=1, hidden_dim=32)
    model = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    with torch.no_grad():
        # Random weights give every text nearly the same logits. Centre and spread them.
        logits = model(**tokenizer(texts[:500], padding=True, return_tensors="pt")).logits
        spread = 3 / logits.std(dim=0)
        model.classifier.weight *= spread[:, None]
        model.classifier.bias.copy_(-logits.mean(dim=0) * spread)
    model.save_pretrained(scratch / "model")
    tokenizer.save_pretrained(scratch / "model")


def by_ngrams(args: argparse.Namespace, scratch: Path) -> None:
    """Fits unlabelled texts from an empty cache."""
    ngrams = round(args.times * SST2_NGRAMS)
    # A child's peak memory starts at its parent's, so torch must stay out of this process.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write_traffic_and_model, scratch, ngrams).result()
    traffic, model = scratch / "traffic.txt", args.model or scratch / "model"
    flags = ["--train", traffic, "--model", model, "--cache-dir", scratch / "cache"]
    cost = fit(args, scratch, *flags, "--teacher-labels")
    texts = len(traffic.read_text().splitlines())
    cache = sum(path.stat().st_size for path in (scratch / "cache").iterdir()) / 1e6
    print(f"| distinct n-grams | texts | {Cost.HEADER} | cache, MB |\n" + "|---" * 7 + "|")
    print(f"| {ngrams:,} | {texts:,} | {cost} | {cache:,.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--emb-gam", default="target/release/emb-gam", help="the binary")
    parser.add_argument("--threads", help="cores for the transformer (default: all)")
    commands = parser.add_subparsers(required=True)
    classes = commands.add_parser("classes", help=by_classes.__doc__)
    classes.add_argument("train", type=Path, help="TSV with the header text, label")
    classes.add_argument("model", type=Path, help="the folder of a classifier for it")
    classes.set_defaults(measure=by_classes)
    ngrams = commands.add_parser("ngrams", help=by_ngrams.__doc__)
    ngrams.add_argument("--times", type=float, default=10, help="multiple of SST-2's n-grams")
    ngrams.add_argument("--model", help="a real classifier, in place of the thin one")
    ngrams.set_defaults(measure=by_ngrams)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        args.measure(args, Path(scratch))


if __name__ == "__main__":
    main()
