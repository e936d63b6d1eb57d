#!/usr/bin/env python3
"""Rebuild the Emb-GAM paper's table with the `emb-gam` binary, and print it as Markdown.

docs/performance.md says what the two folders hold. Needs scipy.
"""

import argparse
import hashlib
import json
import shlex
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

from benchmark.options import SST2_MODEL
from scipy.stats import spearmanr

KEEP_RARE = ["--min-count", "1"]  # the paper stores every n-gram
PLAIN_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TITLES = {
    "financial_phrasebank": "Financial PhraseBank",
    "rotten_tomatoes": "Rotten Tomatoes",
    "sst2": "SST-2",
    "emotion": "Emotion",
}
# Singh and Gao (2022), in the order of TITLES.
PUBLISHED = {
    "Emb-GAM": ["92.8", "81.6", "86.9", "89.5"],
    "Emb-GAM, unigrams": ["86.4", "76.8", "81.7", "87.2"],
    "Emb-GAM, encoder not finetuned": ["84.1", "78.1", "82.8", "67.1"],
    "bag of n-grams": ["85.0", "75.0", "82.8", "89.0"],
    "TF-IDF": ["84.9", "75.9", "83.4", "89.2"],
    "finetuned model": ["98.0", "87.5", "92.4", "93.6"],
    "points lost at 50% coverage": ["0.70", "0.66", "0.34", "0.45"],
}
# Keeps a command line well under the system's limit.
PHRASES_PER_LOOKUP = 10_000

Json = dict[str, Any]


@dataclass
class Runner:
    """Runs `emb-gam`, unless the same command has succeeded before."""

    binary: str
    results: Path
    model_flags: list[str]

    def run(self, *arguments: str | Path) -> Json:
        command = [self.binary, *map(str, arguments), "--json"]
        done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
        if done.returncode != 0:
            sys.exit(f"`emb-gam {arguments[0]}` failed; a rerun goes on from there")
        answer: Json = json.loads(done.stdout)
        return answer

    def step(self, *arguments: str | Path) -> Json:
        """The command's JSON, with the `path` of the dictionary if it writes one."""
        line = shlex.join(map(str, arguments))
        saved = self.results / f"{hashlib.sha256(line.encode()).hexdigest()[:16]}.json"
        if not saved.exists():
            print(f"emb-gam {line}", file=sys.stderr, flush=True)
            out = [] if arguments[0] == "eval" else ["--out", str(saved.with_suffix(".egam"))]
            answer = self.run(*arguments, *out, *self.model_flags)
            draft = saved.with_suffix(".part")
            draft.write_text(json.dumps({"command": line, **answer}))
            draft.replace(saved)
        return {**json.loads(saved.read_text()), "path": saved.with_suffix(".egam")}


@dataclass
class Experiment:
    """One data set and its finetuned model."""

    runner: Runner
    train: Path
    validation: Path
    model: str
    order_flags: list[str]

    def fit(self, method: str, *flags: str) -> Json:
        source = ["--train", str(self.train), "--model", self.model, *KEEP_RARE]
        return self.runner.step("fit", *source, "--method", method, *flags)

    def emb_gam(self, *flags: str) -> Json:
        return self.fit("paper", *self.order_flags, *flags)

    def evaluate(self, dictionary: Json, *flags: str) -> Json:
        return self.runner.step(
            "eval", "--dictionary", dictionary["path"], "--data", self.validation, *flags
        )

    def accuracy(self, dictionary: Json, *flags: str) -> str:
        return percent(self.evaluate(dictionary, *flags)["dictionary_accuracy"])

    def column(self) -> dict[str, str]:
        bag, tf_idf = self.fit("bag-of-ngrams"), self.fit("tf-idf")
        unigrams, full = self.fit("paper", "--ngrams", "1"), self.emb_gam()
        cascade = self.evaluate(full, "--infer-unseen", "--model", self.model)
        pruned = self.runner.step("edit", "--dictionary", full["path"], "--min-count", "2")
        plain = self.emb_gam("--embedder", PLAIN_ENCODER)
        orders = [dictionary["fit"]["ngrams"] for dictionary in (full, plain, bag, tf_idf)]
        return {
            "Emb-GAM": percent(cascade["dictionary_accuracy"]),
            "Emb-GAM, unigrams": self.accuracy(unigrams, "--infer-unseen"),
            "Emb-GAM, encoder not finetuned": self.accuracy(plain, "--infer-unseen"),
            "bag of n-grams": self.accuracy(bag),
            "TF-IDF": self.accuracy(tf_idf),
            "finetuned model": percent(cascade["model_accuracy"]),
            "points lost at 50% coverage": f"{100 * cascade['accuracy_lost_at_half_coverage']:.2f}",
            "Emb-GAM, tested on unigrams only": self.accuracy(full, "--infer-unseen", "--ngrams=1"),
            "Emb-GAM, frozen": self.accuracy(full),
            "Emb-GAM, frozen and pruned": self.accuracy(pruned),
            "entries": f"{full['entries']:,}",
            "entries after pruning": f"{pruned['entries']:,}",
            "order: Emb-GAM, not finetuned, bag, TF-IDF": ", ".join(map(str, orders)),
            "validation texts": f"{cascade['texts']:,}",
        }


def percent(share: float) -> str:
    return f"{100 * share:.1f}"


def look_up(runner: Runner, dictionary: Json, phrases: list[str]) -> list[Json]:
    """Each phrase's entry. `inspect` splits a phrase into words as the fit did."""
    entries: list[Json] = []
    for start in range(0, len(phrases), PHRASES_PER_LOOKUP):
        flags = [f"--ngram={phrase}" for phrase in phrases[start : start + PHRASES_PER_LOOKUP]]
        entries += runner.run("inspect", "--dictionary", dictionary["path"], *flags)["ngrams"]
    return entries


def coefficients(entries: Iterable[Json]) -> dict[str, float]:
    """Each known n-gram's push toward the positive class."""
    known = {entry["ngram"]: entry["weights"] for entry in entries if entry["weights"]}
    return {ngram: weights["POSITIVE"] - weights["NEGATIVE"] for ngram, weights in known.items()}


def correlations(sst2: Experiment, scores_file: Path) -> list[list[str]]:
    """Spearman's ρ between coefficients and people's scores, by the number of words."""
    runner, full = sst2.runner, sst2.emb_gam()
    rows = [line.split("\t") for line in scores_file.read_text("utf-8").splitlines()[1:]]
    phrases = [phrase for phrase, _ in rows]
    source = ["--train", str(scores_file), "--text-column", "phrase", *KEEP_RARE]
    extended = runner.step("fit", "--extend", full["path"], *source, "--ngrams", "3")
    entries = look_up(runner, extended, phrases)
    # "Good" and "good" are two phrases, and one n-gram.
    scores = defaultdict(list)
    for entry, (_, score) in zip(entries, rows, strict=True):
        scores[entry["ngram"]].append(int(score))

    inferred = coefficients(entries)
    bag = coefficients(look_up(runner, sst2.fit("bag-of-ngrams", "--ngrams", "3"), phrases))
    # The bag of n-grams knows exactly the n-grams of the training texts.
    pushes_by_row = {
        "Emb-GAM": {ngram: inferred[ngram] for ngram in bag},
        "bag of n-grams": bag,
        "Emb-GAM, n-grams that training lacks": {n: p for n, p in inferred.items() if n not in bag},
    }

    def cell(pushes: dict[str, float], words: int) -> str:
        ngrams = [ngram for ngram in pushes if len(ngram.split(" ")) == words]
        rho = spearmanr([pushes[n] for n in ngrams], [mean(scores[n]) for n in ngrams]).statistic
        return f"{rho:.2f} ({len(ngrams):,})"

    return [[name, *(cell(row, n) for n in (1, 2, 3))] for name, row in pushes_by_row.items()]


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for cells in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(cells) + " |")
    print(flush=True)


def beside_published(row: str, name: str, figure: str) -> str:
    if row not in PUBLISHED:
        return figure
    return f"{figure} ({PUBLISHED[row][list(TITLES).index(name)]})"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds a folder for each data set")
    parser.add_argument("teachers", type=Path, help="holds a model for each but SST-2")
    parser.add_argument("--sets", nargs="+", choices=TITLES, default=list(TITLES))
    parser.add_argument("--ngrams", help="Emb-GAM's order (default: cross-validated, 1 to 3)")
    parser.add_argument("--results", type=Path, default=Path("target/paper"), help="saved steps")
    parser.add_argument("--emb-gam", default="target/release/emb-gam", help="the binary")
    parser.add_argument("--threads", help="cores for the transformer (default: all)")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    runner = Runner(args.emb_gam, args.results, ["--threads", args.threads] if args.threads else [])
    order_flags = ["--ngrams", args.ngrams] if args.ngrams else []
    experiments, needed = {}, []
    for name in args.sets:
        folder = args.data / name
        # SST-2's train.tsv is mostly fragments of these sentences.
        train = folder / ("train_sentences.tsv" if name == "sst2" else "train.tsv")
        model = SST2_MODEL if name == "sst2" else str(args.teachers / name)
        experiments[name] = Experiment(runner, train, folder / "validation.tsv", model, order_flags)
        extra = args.data / "sst_phrases/scores.tsv" if name == "sst2" else Path(model)
        needed += [train, folder / "validation.tsv", extra]
    if missing := [str(path) for path in needed if not path.exists()]:
        sys.exit(f"missing: {', '.join(missing)}; see docs/performance.md, or choose --sets")
    args.results.mkdir(parents=True, exist_ok=True)

    columns = {name: experiment.column() for name, experiment in experiments.items()}
    rows = [
        [row, *(beside_published(row, name, column[row]) for name, column in columns.items())]
        for row in columns[args.sets[0]]
    ]
    print_table(["accuracy, % (the paper's)", *(TITLES[name] for name in columns)], rows)
    if "sst2" in experiments:
        rows = correlations(experiments["sst2"], args.data / "sst_phrases/scores.tsv")
        print_table(["Spearman's ρ (phrases)", "one word", "two words", "three words"], rows)


if __name__ == "__main__":
    main()
