"""Runs `classify --max-disagreement` from nothing, in front of a replay of recorded labels.

Calls are counted by the replay, and disagreement against the recording.
"""

import argparse
import gzip
import json
import subprocess
import tempfile
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Labels = dict[str, str | None]


def read_rows(folder: Path) -> list[dict[str, Any]]:
    files = sorted(folder.glob("*.jsonl*"))
    contents = (
        gzip.decompress(f.read_bytes()) if f.suffix == ".gz" else f.read_bytes() for f in files
    )
    return [json.loads(line) for content in contents for line in content.splitlines()]


def replay(labels: Labels, calls: list[str]) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def reply(self, body: object) -> None:
            content = json.dumps(body).encode()
            self.send_response(200)
            self.send_header("content-length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def do_GET(self) -> None:
            self.reply({"data": []})

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            text = request["messages"][-1]["content"]
            calls.append(text)
            self.reply({"choices": [{"message": {"content": labels.get(text) or "?"}}]})

        def log_message(self, *_: Any) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def measure(program: Path, data: Path, budget: float, folder: Path) -> dict[str, object]:
    rows, calls = read_rows(data), list[str]()
    # A text that was recorded twice keeps one label, as a teacher's would.
    labels: Labels = {row["text"]: row["label"] for row in rows}
    llm = {
        "url": f"http://127.0.0.1:{replay(labels, calls).server_port}/v1",
        "model": "recorded",
        "labels": sorted(filter(None, set(labels.values()))),
    }
    (folder / "router.yaml").write_text(json.dumps({"fallback": {"llm": llm}}))
    (folder / "in.jsonl").write_text("".join(json.dumps({"text": r["text"]}) + "\n" for r in rows))
    # An empty cache, since a cached answer would not be counted.
    flags = "--config router.yaml --input in.jsonl --output out.jsonl --cache-dir cache"
    command = [str(program), "classify", *flags.split(), f"--max-disagreement={budget}"]
    started = time.monotonic()
    subprocess.run(command, cwd=folder, check=True)
    seconds = time.monotonic() - started

    given = [json.loads(line)["label"] for line in (folder / "out.jsonl").read_bytes().splitlines()]
    wanted = [labels[row["text"]] for row in rows]
    missed = Counter(its for ours, its in zip(given, wanted, strict=True) if ours != its)
    misses = [missed[label] / count for label, count in Counter(wanted).items() if label]
    return {
        "table": data.name,
        "rows": len(rows),
        "calls": len(calls),
        "rows asked": f"{len(calls) / len(rows):.1%}",
        "disagreement": f"{missed.total() / len(rows):.2%}",
        "classes missed by over 10%": f"{sum(share > 0.1 for share in misses)} of {len(misses)}",
        "most missed of a class": f"{max(misses):.1%}",
        "seconds": round(seconds),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+", help="folders of JSON Lines: text and label")
    parser.add_argument("--emb-gam", type=Path, default=Path("target/release/emb-gam"))
    parser.add_argument("--max-disagreement", type=float, default=0.02)
    args = parser.parse_args()
    for data in args.data:
        with tempfile.TemporaryDirectory() as folder:
            figures = measure(args.emb_gam.resolve(), data, args.max_disagreement, Path(folder))
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
