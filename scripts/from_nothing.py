"""Replays texts once through a router that starts from nothing and learns by itself.

The teacher is a mock model server that gives a model's recorded answers, and counts every text that
it is asked about. Disagreement is counted here too, not read from the router.

Texts come one at a time, 50 a second, at the start and whenever the router is learning. In between,
when waiting would change nothing, they come in batches as fast as it takes them.
"""

import argparse
import http.client
import json
import math
import re
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmark.options import SST2_MODEL

TEXTS_PER_SECOND = 50
PACED_AT_START = 3000
TEXTS_PER_BATCH = 200
# Also paced, for the latency of a router that is not learning.
PACED_OF_EACH = (200, 10_000)
TEXTS_PER_POINT = 2000
CHEAP = ("dictionary", "student")

Answers = dict[str, dict[str, float]]


class Teacher(ThreadingHTTPServer):
    """Speaks as Text Embeddings Inference does."""

    def __init__(self, model: str, answers: Answers) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.model, self.answers = model, answers
        self.asked: list[int] = []
        self.labels = list(next(iter(answers.values())))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Teacher

    def do_GET(self) -> None:
        kind = {"classifier": {"id2label": dict(enumerate(self.server.labels))}}
        limits = {"max_input_length": 512, "max_client_batch_size": 32}
        self.reply({"model_id": self.server.model, "model_type": kind} | limits)

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.asked.append(len(body["inputs"]))
        even = dict.fromkeys(self.server.labels, 0.5)
        rows = (self.server.answers.get(text, even).items() for [text] in body["inputs"])
        self.reply([[{"label": k, "score": math.log(v + 1e-12)} for k, v in row] for row in rows])

    def reply(self, value: object) -> None:
        body = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


@dataclass
class Replay:
    router: http.client.HTTPConnection
    log: Path
    answers: Answers
    # For each text so far: whether a tier answered it, and whether that was wrong.
    served: list[tuple[bool, bool]] = field(default_factory=list)
    # Of single cheap answers, by whether the router was learning.
    seconds: dict[bool, list[float]] = field(default_factory=lambda: {False: [], True: []})

    def is_learning(self) -> bool:
        log = self.log.read_text()
        return log.count("INFO learning") > len(re.findall("published|no more than|failed", log))

    def send(self, texts: list[str]) -> None:
        tensor = {"name": "text", "datatype": "BYTES", "shape": [len(texts)], "data": texts}
        body = {"inputs": [tensor], "outputs": [{"name": "label"}, {"name": "route"}]}
        self.router.request("POST", "/v2/models/default/infer", json.dumps(body).encode())
        labels, routes = (one["data"] for one in json.load(self.router.getresponse())["outputs"])
        for text, label, route in zip(texts, labels, routes, strict=True):
            own = self.answers[text]
            self.served.append((route in CHEAP, own[label] < max(own.values())))

    def run(self, texts: list[str]) -> None:
        while (at := len(self.served)) < len(texts):
            is_learning, started = self.is_learning(), time.perf_counter()
            if not (is_learning or at < PACED_AT_START or at % PACED_OF_EACH[1] < PACED_OF_EACH[0]):
                self.send(texts[at : at + TEXTS_PER_BATCH - at % TEXTS_PER_BATCH])
                continue
            self.send(texts[at : at + 1])
            taken = time.perf_counter() - started
            if self.served[-1][0]:
                self.seconds[is_learning].append(taken)
            time.sleep(max(0, 1 / TEXTS_PER_SECOND - taken))

    def points(self) -> Iterator[tuple[int, float]]:
        start = 0
        while start < len(self.served):
            part = self.served[start : start + max(TEXTS_PER_POINT, start // 10)]
            start += len(part)
            yield start, statistics.fmean(is_cheap for is_cheap, _ in part)


def plot(points: list[tuple[int, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3), layout="constrained")
    axes = figure.subplots()
    axes.plot([at for at, _ in points], [100 * share for _, share in points], color="#1f6feb")
    axes.set(xlabel="texts served", ylabel="coverage, %", ylim=(0, 100), xlim=0)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def recorded(path: Path) -> list[tuple[str, dict[str, float]]]:
    with path.open(encoding="utf-8") as lines:
        return [(row["text"], row["probabilities"]) for row in map(json.loads, lines)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    form = "as `emb-gam classify --model MODEL --json` prints them"
    parser.add_argument("--traffic", type=Path, required=True, help=f"texts with answers, {form}")
    parser.add_argument("--validation", type=Path, required=True, help="others, in the same form")
    parser.add_argument("--model", default=SST2_MODEL, help="whose answers they are")
    parser.add_argument("--emb-gam", default="target/release/emb-gam")
    parser.add_argument("--plot", type=Path, help="write a PNG or SVG here")
    args = parser.parse_args()
    traffic, validation = recorded(args.traffic), recorded(args.validation)
    teacher = Teacher(args.model, dict(traffic + validation))
    threading.Thread(target=teacher.serve_forever, daemon=True).start()

    with tempfile.TemporaryDirectory() as name:
        config, log, texts = (Path(name) / it for it in ["router.yaml", "log", "texts.jsonl"])
        config.write_text(
            "listen: { grpc: '127.0.0.1:0', http: '127.0.0.1:0' }\nkeep_learning: true\n"
            f"fallback: {{ tei: {{ url: 'http://127.0.0.1:{teacher.server_port}' }} }}\n"
        )
        serve = [args.emb_gam, "serve", "--config", config]
        with log.open("w") as stderr, subprocess.Popen(serve, stderr=stderr) as process:
            try:
                while process.poll() is None and " ready" not in log.read_text():
                    time.sleep(0.1)
                [address] = re.findall(r"HTTP on http://(\S+)", log.read_text())
                replay = Replay(http.client.HTTPConnection(address), log, teacher.answers)
                replay.run([text for text, _ in traffic])
            finally:
                process.terminate()
                print(log.read_text())
        asked = sum(teacher.asked)
        texts.write_text("".join(json.dumps({"text": text}) + "\n" for text, _ in validation))
        measure = [
            "eval",
            "--config",
            str(config),
            "--data",
            str(texts),
            "--cache-dir",
            name,
            "--json",
        ]
        end = json.loads(subprocess.check_output([args.emb_gam, *measure]))

    idle, busy = (statistics.quantiles(replay.seconds[it], n=100)[98] for it in [False, True])
    first = next(at for at, (is_cheap, _) in enumerate(replay.served) if is_cheap)
    print(f"texts that reached the model: {asked / len(traffic):.1%}")
    print(f"disagreement: {statistics.fmean(is_wrong for _, is_wrong in replay.served):.2%}")
    print(f"at the end: {end['coverage']:.1%} coverage, {end['disagreement']:.2%} disagreement")
    print(f"texts before the first cheap answer: {first}")
    print(
        f"p99 of cheap answers: {1e3 * busy:.2f} ms while it learns, {1e3 * idle:.2f} ms otherwise"
    )
    if args.plot:
        plot(list(replay.points()), args.plot)


if __name__ == "__main__":
    main()
