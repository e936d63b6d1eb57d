"""Shows a router meeting traffic of another kind.

`budget` switches from SST-2 to Financial PhraseBank and back, under `max_disagreement`.
`refit` captures another data set, fits a dictionary on it, and reloads.

Disagreement is counted here, against the model's label for every text, not read from the router.
"""

import argparse
import json
import random
import re
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmark.options import SST2_MODEL

BUDGET = 0.02
TEXTS_PER_REQUEST = 32
TEXTS_PER_ROW = 1000
MOST_CAPTURED = 6000


class Session:
    """The command line's choices, and a scratch folder."""

    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.folder = args, folder
        self.config = folder / "router.yaml"
        self.dictionary = folder / "served.egam"
        self.dictionary.write_bytes(args.dictionary.read_bytes())

    def texts(self, file: str) -> list[str]:
        lines = (self.args.data / file).read_text(encoding="utf-8").rstrip("\n").split("\n")
        return [line.split("\t")[0] for line in lines[1:]]

    def run(self, command: str, *flags: object) -> str:
        line = [self.args.emb_gam, command, "--model", self.args.model, "--json", *flags]
        return subprocess.check_output(list(map(str, line)), text=True)

    def model_labels(self, texts: list[str]) -> dict[str, str]:
        file = self.folder / "texts.jsonl"
        file.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        answers = map(json.loads, self.run("classify", "--input", file).splitlines())
        return {text: answer["label"] for text, answer in zip(texts, answers, strict=True)}

    @contextmanager
    def router(self, settings: str) -> Iterator["Router"]:
        self.config.write_text(
            "listen: { grpc: 127.0.0.1:0, http: 127.0.0.1:0 }\n"
            f"dictionary: {self.dictionary.name}\n"
            f"fallback: {{ model: {json.dumps(self.args.model)} }}\n"
            f"threshold: 0.9\n{settings}"
        )
        log = self.folder / "router.log"
        command = [self.args.emb_gam, "serve", "--config", self.config]
        with log.open("w") as stderr, subprocess.Popen(command, stderr=stderr) as process:
            try:
                wait_until(lambda: process.poll() is not None or " ready" in log.read_text())
                if process.poll() is not None:
                    raise SystemExit(log.read_text())
                yield Router(re.findall(r"HTTP on (\S+)", log.read_text())[0])
            finally:
                process.terminate()


class Router:
    def __init__(self, url: str) -> None:
        self.url = url

    def metrics(self) -> str:
        with urllib.request.urlopen(f"{self.url}/metrics") as reply:
            return str(reply.read().decode())

    def metric(self, name: str) -> float:
        return sum(map(float, re.findall(rf"^embgam_{name}{{.*}} (\S+)", self.metrics(), re.M)))

    def dictionary_answers(self, texts: list[str]) -> list[tuple[str, str]]:
        """Sends every text, and returns those that the dictionary answered, with their labels."""
        found = []
        for start in range(0, len(texts), TEXTS_PER_REQUEST):
            batch = texts[start : start + TEXTS_PER_REQUEST]
            tensor = {"name": "text", "datatype": "BYTES", "shape": [len(batch)], "data": batch}
            body = json.dumps({"inputs": [tensor]}).encode()
            with urllib.request.urlopen(f"{self.url}/v2/models/default/infer", body) as reply:
                outputs = {one["name"]: one["data"] for one in json.load(reply)["outputs"]}
            answers = zip(batch, outputs["label"], outputs["route"], strict=True)
            found += [(text, label) for text, label, route in answers if route == "dictionary"]
        return found

    def measure(self, name: str, texts: list[str], truth: dict[str, str]) -> None:
        words, unknown = self.metric("words_total"), self.metric("unknown_words_total")
        answers = self.dictionary_answers(texts)
        words = self.metric("words_total") - words
        unknown = self.metric("unknown_words_total") - unknown
        changed = sum(label != truth[text] for text, label in answers)
        shares = [unknown / words, len(answers) / len(texts), changed / len(texts)]
        print_row(name, f"{self.metric('threshold'):.3f}", *(f"{share:.1%}" for share in shares))


def wait_until(is_so: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 600
    while not is_so():
        if time.monotonic() > deadline:
            raise SystemExit("the router did not get there in ten minutes")
        time.sleep(0.1)


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_heading(first: str) -> None:
    print_row(first, "threshold", "unknown words", "coverage", "disagreement")
    print_row(*["---"] * 5)


def budget(session: Session) -> None:
    reviews = session.texts("sst2/validation.tsv")
    news = session.texts("financial_phrasebank/validation.tsv")
    truth = session.model_labels(reviews + news)
    # The default window is for real traffic, and would need 25 times as many texts.
    settings = f"max_disagreement: {BUDGET}\naudit: {{ share: 0.25, window_texts: 2000 }}\n"
    draw = random.Random(0)
    print_heading("traffic")
    with session.router(settings) as router:
        for name, texts in [("SST-2", reviews), ("PhraseBank", news), ("SST-2", reviews)]:
            for _ in range(session.args.rows):
                router.measure(name, draw.choices(texts, k=TEXTS_PER_ROW), truth)


def refit(session: Session) -> None:
    held_out = session.texts(f"{session.args.traffic}/validation.tsv")
    unseen = set(held_out)
    traffic = session.texts(f"{session.args.traffic}/train.tsv")
    traffic = [text for text in traffic if text not in unseen][:MOST_CAPTURED]
    truth = session.model_labels(held_out)
    # With every answer audited, the captured labels cover the easy texts too.
    settings = "audit: { share: 1 }\ncapture: { directory: captured, sample_share: 0.3 }\n"
    with session.router(settings) as router:
        router.dictionary_answers(traffic)
        wait_until(lambda: router.metric("agreement_total") > len(traffic) - 0.5)
        kept = (session.folder / "captured").rename(session.folder / "kept")
        (session.folder / "captured").mkdir()

        def tune_and_measure(name: str) -> None:
            flags = ["--dictionary", session.dictionary, "--config", session.config]
            flags += ["--data", kept / "default.sample.jsonl", "--max-disagreement", BUDGET]
            session.run("tune", *flags)
            check = [session.args.emb_gam, "check", "--config", session.config]
            version = re.findall(r"version (\S+),", subprocess.check_output(check, text=True))[0]
            wait_until(lambda: version in router.metrics())
            router.measure(name, held_out, truth)

        print_heading("dictionary")
        tune_and_measure("as given")
        flags = ["--train", kept / "default.labelled.jsonl", "--out", session.dictionary]
        fitted: dict[str, Any] = json.loads(session.run("fit", *flags, "--ngrams", 2))
        tune_and_measure(f"refitted on {fitted['texts']} captured texts")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("show", choices=["budget", "refit"])
    parser.add_argument("--data", type=Path, required=True, help="has a folder for each data set")
    parser.add_argument("--dictionary", type=Path, required=True, help="fitted on SST-2")
    parser.add_argument("--model", default=SST2_MODEL)
    parser.add_argument("--emb-gam", default="target/release/emb-gam")
    parser.add_argument("--rows", type=int, default=8, help="thousands of texts in each phase")
    parser.add_argument("--traffic", default="emotion", help="the folder that `refit` captures")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        {"budget": budget, "refit": refit}[args.show](Session(args, Path(folder)))


if __name__ == "__main__":
    main()
