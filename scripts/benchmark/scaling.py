"""Makes one thing larger at a time, and prints what that costs beside the work that it adds."""

import csv
import itertools
import random
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import transformers

from . import options
from .bound import Shape
from .contenders import Arena, Figures, Router, in_turns
from .files import read_tsv, write_tsv
from .report import table

PEER = "onnxruntime-int8"
TWELVE_LAYERS = "google-bert/bert-base-uncased"
TOKENS_PER_FILE = 8_192


@dataclass
class Scaling:
    arena: Arena
    dictionary: Path
    data: Path
    model: str
    rounds: int
    router: Router

    def texts_of(self, tokens: int, count: int) -> Path:
        """Distinct texts of about `tokens` tokens, made of the data's sentences in a row."""
        texts, labels = read_tsv(self.data)
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.model)
        words = itertools.cycle(tokenizer.tokenize(" ".join(texts)))
        pieces = (list(itertools.islice(words, tokens - 2)) for _ in range(count))
        joined = [tokenizer.convert_tokens_to_string(some) for some in pieces]
        return write_tsv(self.arena.scratch / f"{tokens}-{count}.tsv", joined, labels[:1] * count)

    def twelve_layers(self) -> str:
        """Its head is random, which changes nothing about its speed."""
        labels = transformers.AutoConfig.from_pretrained(self.model).id2label
        kind, folder = transformers.AutoModelForSequenceClassification, self.arena.scratch / "bert"
        kind.from_pretrained(TWELVE_LAYERS, id2label=labels).save_pretrained(folder)
        transformers.AutoTokenizer.from_pretrained(TWELVE_LAYERS).save_pretrained(folder)
        return str(folder)

    def heavier_texts_and_models(self) -> str:
        files = {n: self.texts_of(n, TOKENS_PER_FILE // n) for n in (32, 128, 512)}
        cases = {f"{n} tokens": (self.model, self.router, file) for n, file in files.items()}
        bert = self.twelve_layers()
        cases["32 tokens, 12 layers"] = (
            bert,
            self.arena.router(self.dictionary, 1, bert),
            files[32],
        )
        contenders = {}
        for name, (model, router, file) in cases.items():
            contenders[name] = self.arena.bench(router, file, "--passes 1 --thresholds 1")
            contenders[f"{name}, peer"] = self.arena.peer(PEER, model, file, file)
        results = in_turns(contenders, self.rounds)

        def row(name: str) -> list[str]:
            shape = Shape.of(cases[name][0], read_tsv(cases[name][2])[0])
            work = (shape.products_per_text() + shape.attention_per_text()) / 1e9
            ours, peer = (results[key]["texts_per_second"] for key in (name, f"{name}, peer"))
            return [name, f"{work:.1f}", f"{ours:.1f}", f"{work * ours:.0f}", f"{ours / peer:.2f}×"]

        header = ["texts", "G multiply-adds a text", "texts/s", "G a second", f"over {PEER}"]
        return table(header, map(row, cases))

    def larger_dictionary(self) -> Path:
        """Nine times more entries, made of the dictionary's own words so that lookups meet them."""
        sheet, larger = self.arena.scratch / "entries.csv", self.arena.scratch / "larger.egam"
        source = ["--dictionary", str(self.dictionary)]
        inspect = [str(self.arena.built / "emb-gam"), "inspect", *source, "--csv", str(sheet)]
        subprocess.run(inspect, check=True, capture_output=True)
        with sheet.open(encoding="utf-8-sig", newline="") as file:
            header, *rows = csv.reader(file)
        known = {row[0] for row in rows}
        words, pick = sorted(word for word in known if word.isalpha()), random.Random(0)
        added: set[str] = set()
        while len(added) < 9 * len(rows):
            added |= {" ".join(pick.choices(words, k=2))} - known
        with sheet.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header, *([ngram, *rows[-1][1:]] for ngram in added)])
        self.arena.emb_gam("edit", *source, "--apply", sheet, "--out", larger)
        return larger

    def ten_times(self) -> str:
        arena, data, small = self.arena, self.data, len(read_tsv(self.data)[0]) // 10
        alone = arena.router(self.dictionary, 0, None)
        contenders = {}
        for size in (small, 10 * small):
            flags = f"--batch-size {size} --seconds 2"
            contenders[f"dictionary, batches of {size}"] = arena.bench(alone, data, flags)
        for size in (small, 10 * small):
            flags = f"--batch-size {size} --passes 2"
            contenders[f"cascade, batches of {size}"] = arena.bench(self.router, data, flags)
        for callers in (64, 640):
            flags = f"--callers {callers} --batch-size 1 --passes 2"
            contenders[f"cascade, {callers} connections"] = arena.bench(self.router, data, flags)
        for path in (self.dictionary, self.larger_dictionary()):
            entries = arena.emb_gam("inspect", "--dictionary", path)["entries"]
            contenders[f"in process, {entries:,} entries"] = arena.in_process(path, data)
        rows = (
            [name, f"{run['texts_per_second']:,.0f}", f"{run['memory_bytes'] / 1e6:.0f}"]
            for name, run in in_turns(contenders, self.rounds).items()
        )
        return table(["load", "texts/s", "peak MB so far"], rows)

    def short_beside_long(self) -> str:
        short = self.arena.bench(self.router, self.data, "--rate 40 --seconds 8")
        long = self.arena.bench(self.router, self.texts_of(512, 128), "--passes 1 --thresholds 1")
        runs = {"alone": short()}
        with ThreadPoolExecutor() as pool:
            batch = pool.submit(long)
            beside = short()
            runs[f"beside a {batch.result()['seconds']:.0f} s batch of 512-token texts"] = beside

        def waits(run: Figures) -> list[str]:
            routes = (run["dictionary"], run["fallback"])
            return [f"{route['p50_ms']:.1f} / {route['p99_ms']:.1f}" for route in routes]

        header = ["40 single texts a second", "dictionary p50 / p99 ms", "fallback p50 / p99 ms"]
        return table(header, ([name, *waits(run)] for name, run in runs.items()))


def main() -> None:
    parser = options.parser(__doc__)
    parser.add_argument("--dictionary", type=options.absolute, required=True, help="of other texts")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        arena = Arena(args.built, Path(scratch), stack)
        cascade = ["--dictionary", args.dictionary, "--model", args.model, "--data", args.data]
        threshold = arena.emb_gam("eval", *cascade)["threshold_at_2_percent"]
        router = arena.router(args.dictionary, threshold, args.model)
        print(f"With its graph cached, a router was ready in {router.seconds_to_ready:.2f} s.\n")
        scaling = Scaling(arena, args.dictionary, args.data, args.model, args.rounds, router)
        print(scaling.ten_times(), flush=True)
        print(scaling.short_beside_long(), flush=True)
        print(scaling.heavier_texts_and_models())


if __name__ == "__main__":
    main()
