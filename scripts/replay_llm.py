"""Learns from an LLM's recorded replies, and serves new texts in front of a replay of that LLM.

The replay keeps each call's recorded delay, scaled down, and throttles some calls.
"""

import argparse
import json
import random
import tempfile
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from .benchmark.contenders import Arena
from .benchmark.files import ROOT, learned
from .benchmark.report import table
from .student.work import Json, Work

SPEED_UP = 100
THROTTLED_SHARE = 0.02
READ_OFF_AT = 0.024


def read_rows(path: Path) -> list[Json]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def replay(rows: list[Json]) -> ThreadingHTTPServer:
    by_text = {row["text"]: row for row in rows}

    class Handler(BaseHTTPRequestHandler):
        def reply(self, status: int, body: Json) -> None:
            self.send_response(status)
            self.send_header("retry-after-ms", "20")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_GET(self) -> None:
            self.reply(200, {"data": []})

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            row = by_text[request["messages"][-1]["content"]]
            if random.random() < THROTTLED_SHARE:
                return self.reply(429, {})
            time.sleep(row["ms"] / 1000 / SPEED_UP)
            self.reply(200, {"choices": [{"message": {"content": row["reply"]}}]})

        def log_message(self, *_: Any) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def read_off(alone: list[Json], rows: list[Json]) -> float:
    ranked = sorted(zip(alone, rows, strict=True), key=lambda pair: -pair[0]["confidence"])
    losses = [at for at, (answer, row) in enumerate(ranked) if answer["label"] != row["label"]]
    return losses[int(READ_OFF_AT * len(rows))] / len(rows)


def measure(work: Work, data: Path, stack: ExitStack) -> dict[str, str]:
    train, test = data / "train.jsonl", data / "validation.jsonl"
    rows, config = read_rows(test), work.folder / "router.yaml"
    labels = sorted({row["label"] for row in read_rows(train)} - {None})
    url = f"http://127.0.0.1:{replay(rows).server_port}/v1"
    llm = {"url": url, "model": "recorded", "labels": labels}
    config.write_text(f"fallback: {json.dumps({'llm': llm})}\n")
    flags = ["--logged-labels", "--max-disagreement", 0.03, "--cache-dir", work.folder / "cache"]
    spent = work.timed("learn", "--data", train, "--config", config, *flags)
    answers = work.rows("classify", "--config", config, "--input", test)

    def variant(name: str, settings: Json) -> Path:
        del settings["fallback"]
        path: Path = work.folder / name
        path.write_text(json.dumps(settings | {"on_unsure": "abstain"}))
        return path

    # The dictionary as certified, and the student on all that it leaves.
    whole = learned(config) | {"require_certificate": False}
    whole["student"]["threshold"] = 0
    alone = work.rows("classify", "--config", variant("whole.yaml", whole), "--input", test)
    arena = Arena(work.program.parent, work.folder, stack)
    router = arena.serve(json.loads(variant("cheap.yaml", learned(config)).read_text()))
    speed = arena.bench(router, test, "--passes 2 --ignore-labels")()["texts_per_second"]

    pairs = list(zip(answers, rows, strict=True))
    cheap = [(a, row) for a, row in pairs if a["route"] in ("dictionary", "student")]
    shares = {
        "coverage at 2.4% disagreement, off the curve": read_off(alone, rows),
        "coverage certified at 3%": len(cheap) / len(rows),
        "its disagreement": sum(a["label"] != row["label"] for a, row in cheap) / len(rows),
        "replies that were no label": sum(a["route"] == "unanswered" for a in answers) / len(rows),
        "the cascade's accuracy": sum(a["label"] == row["gold"] for a, row in pairs) / len(rows),
        "the LLM's accuracy": sum(row["label"] == row["gold"] for row in rows) / len(rows),
    }
    return {name: f"{share:.1%}" for name, share in shares.items()} | {
        "the cheap tiers' texts a second": f"{speed:,.0f}",
        "seconds to learn": f"{spent['seconds']:.0f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="has train.jsonl and validation.jsonl")
    parser.add_argument("--emb-gam", type=Path, default=ROOT / "target/release/emb-gam")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        figures = measure(
            Work(Path(folder), "", args.emb_gam.resolve()), args.data.resolve(), stack
        )
    print(table(["figure", "value"], map(list, figures.items())))


if __name__ == "__main__":
    main()
