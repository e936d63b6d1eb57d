"""Shows a router whose traffic turns from film reviews to tweets, with a learner beside it.

Disagreement is counted here, against the model's label for every text, not read from the router.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from benchmark.files import learned
from benchmark.options import SST2_MODEL

BUDGET = 0.02
TEXTS_PER_REQUEST = 32
REVIEWS = 4000
TEXTS_PER_POINT = 1000
TEXTS_PER_SECOND = 50


class Session:
    """The command line's choices, and a scratch folder."""

    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.folder = args, folder
        self.config = folder / "router.yaml"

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
    def router(self, settings: dict[str, Any]) -> Iterator["Router"]:
        listen = {"grpc": "127.0.0.1:0", "http": "127.0.0.1:0"}
        self.config.write_text(yaml.safe_dump(settings | {"listen": listen}))
        log = self.folder / "router.log"
        command = [self.args.emb_gam, "serve", "--config", self.config]
        with log.open("w") as stderr, subprocess.Popen(command, stderr=stderr) as process:
            try:
                while process.poll() is None and " ready" not in log.read_text():
                    time.sleep(0.1)
                if process.poll() is not None:
                    raise SystemExit(log.read_text())
                yield Router(re.findall(r"HTTP on (\S+)", log.read_text())[0])
            finally:
                process.terminate()


class Router:
    def __init__(self, url: str) -> None:
        self.url = url

    def cheap_answers(self, texts: list[str]) -> list[tuple[str, str]]:
        """Sends every text, and returns those that a cheap tier answered, with their labels."""
        found = []
        for start in range(0, len(texts), TEXTS_PER_REQUEST):
            batch = texts[start : start + TEXTS_PER_REQUEST]
            tensor = {"name": "text", "datatype": "BYTES", "shape": [len(batch)], "data": batch}
            body = json.dumps({"inputs": [tensor]}).encode()
            with urllib.request.urlopen(f"{self.url}/v2/models/default/infer", body) as reply:
                outputs = {one["name"]: one["data"] for one in json.load(reply)["outputs"]}
            answers = zip(batch, outputs["label"], outputs["route"], strict=True)
            found += [(text, label) for text, label, route in answers if route != "fallback"]
        return found


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def replay(session: Session) -> None:
    reviews = (session.args.data / "imdb_sentences/validation.txt").read_text(encoding="utf-8")
    tweets = session.texts("emotion/train.tsv") + session.texts("emotion/validation.tsv")
    texts = reviews.split("\n")[:REVIEWS] + tweets
    truth = session.model_labels(texts)
    settings = learned(session.args.config) | {
        "max_disagreement": BUDGET,
        # Scaled down with the traffic, so that the replay is short.
        "audit": {"share": 0.25, "window_texts": 2000},
        "capture": {"directory": "captured", "sample_share": 0.25},
    }
    learn = [session.args.emb_gam, "learn", "--config", session.config, "--from-capture"]
    learn += ["--every", "5s", "--made-texts", str(session.args.made_texts)]
    points = []
    print_row("texts so far", "traffic", "cascades published", "coverage", "disagreement")
    print_row(*["---"] * 5)
    with session.router(settings) as router, subprocess.Popen(learn, stdout=sys.stderr) as learner:
        try:
            for start in range(0, len(texts), TEXTS_PER_POINT):
                part, answers = texts[start : start + TEXTS_PER_POINT], []
                for second in range(0, len(part), TEXTS_PER_SECOND):
                    due = time.monotonic() + 1
                    answers += router.cheap_answers(part[second : second + TEXTS_PER_SECOND])
                    time.sleep(max(0, due - time.monotonic()))
                changed = sum(label != truth[text] for text, label in answers)
                points.append((start + len(part), len(answers) / len(part), changed / len(part)))
                published = str(len(list(session.folder.glob("*.egam"))))
                kind = "reviews" if start < REVIEWS else "tweets"
                print_row(
                    str(points[-1][0]), kind, published, *(f"{s:.1%}" for s in points[-1][1:])
                )
        finally:
            learner.terminate()
    if session.args.plot:
        plot(points, session.args.plot)


def plot(points: list[tuple[int, float, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    texts = [point[0] - TEXTS_PER_POINT / 2 for point in points]
    for axes, column, name in [(above, 1, "coverage, %"), (below, 2, "disagreement, %")]:
        axes.plot(texts, [100 * point[column] for point in points], "o-", color="#1f6feb")
        axes.axvline(REVIEWS, color="#9aa5b1")
        axes.set(ylabel=name, ylim=0)
        axes.spines[["top", "right"]].set_visible(False)
    below.axhline(100 * BUDGET, color="#9aa5b1", linestyle="--")
    below.set(xlabel="texts served: film reviews up to the line, then tweets")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="has a folder for each data set")
    parser.add_argument("--model", default=SST2_MODEL)
    parser.add_argument("--emb-gam", default="target/release/emb-gam")
    parser.add_argument("--config", type=Path, required=True, help="learned from film reviews")
    parser.add_argument("--made-texts", type=float, default=0, help="for the learner")
    parser.add_argument("--plot", type=Path, help="write a PNG or SVG here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        replay(Session(args, Path(folder)))


if __name__ == "__main__":
    main()
