"""Starts the peers and emb-gam's routers, and measures them in turns."""

import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .files import ROOT, peak_memory_bytes

Figures = dict[str, Any]
Measure = Callable[[], Figures]


@dataclass
class Router:
    address: str
    pid: int
    seconds_to_ready: float


@dataclass
class Arena:
    """Owns the processes of one comparison. They idle while it is another's turn."""

    built: Path
    scratch: Path
    stack: ExitStack

    def emb_gam(self, *arguments: object) -> Figures:
        command = [str(part) for part in [self.built / "emb-gam", *arguments, "--json"]]
        done = subprocess.run(command, text=True, capture_output=True)
        if done.returncode:
            raise SystemExit(done.stderr)
        return dict(json.loads(done.stdout))

    def router(self, dictionary: Path, threshold: float, model: str | None, **more: Any) -> Router:
        settings = {"dictionary": str(dictionary), "threshold": threshold, **more}
        return self.serve(settings | ({"fallback": {"model": model}} if model else {}))

    def serve(self, settings: dict[str, Any]) -> Router:
        listen = {"grpc": "127.0.0.1:0", "http": "127.0.0.1:0"}
        config = self.scratch / f"router-{time.monotonic_ns()}.yaml"
        config.write_text(json.dumps(settings | {"listen": listen}))
        log, started = config.with_suffix(".log"), time.perf_counter()
        with log.open("w") as stderr:
            process = self.start([self.built / "emb-gam", "serve", "--config", config], stderr)
        while not re.search(r"\bready\b", logged := log.read_text()):
            if process.poll() is not None:
                raise SystemExit(log.read_text())
            time.sleep(0.01)
        (address,) = re.findall(r"gRPC on (\S+)", logged)
        return Router(address, process.pid, time.perf_counter() - started)

    def bench(self, router: Router, data: Path, flags: str) -> Measure:
        def measure() -> Figures:
            report = self.emb_gam("bench", "--addr", router.address, "--data", data, *flags.split())
            (run,) = report["runs"]
            if run["failed"] or run["degraded"]:
                raise SystemExit(f"the router did not answer every text properly: {run}")
            return dict(run, memory_bytes=peak_memory_bytes(router.pid), setting=flags)

        return measure

    def in_process(self, dictionary: Path, data: Path) -> Measure:
        flags = ["--dictionary", dictionary, "--data", data, "--in-process", "--seconds", 2]
        return lambda: self.emb_gam("bench", *flags)["runs"][0]

    def peer(self, name: str, model: str, data: Path, train: Path) -> Measure:
        folder = self.scratch / re.sub(r"\W", "-", model)
        folder.mkdir(exist_ok=True)
        if name not in ("pipeline", "fasttext") and not (folder / "int8.onnx").exists():
            export = [sys.executable, "-m", f"{__package__}.export", model, str(folder)]
            subprocess.run(export, cwd=ROOT, check=True, stdout=sys.stderr)
        worker = [sys.executable, "-m", f"{__package__}.worker", name, model, data, train, folder]
        process = self.start(worker)

        def reply() -> Any:
            assert process.stdout
            return json.loads(process.stdout.readline() or sys.exit(f"{name} failed"))

        def measure() -> Figures:
            print(file=process.stdin, flush=True)
            return dict(reply(), setting=setting)

        setting = reply()
        return measure

    def start(self, command: list[Any], stderr: Any = None) -> subprocess.Popen[str]:
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            command, cwd=ROOT, text=True, stdin=pipe, stdout=pipe, stderr=stderr
        )
        self.stack.enter_context(process)
        self.stack.callback(process.terminate)
        return process


def in_turns(contenders: dict[str, Measure], rounds: int) -> dict[str, Figures]:
    """Each contender's median round, with the speeds of all. A slow spell then hits them alike."""
    runs: dict[str, list[Figures]] = {name: [] for name in contenders}
    for number in range(1, rounds + 1):
        for name, measure in contenders.items():
            runs[name].append(measure())
            speed = runs[name][-1]["texts_per_second"]
            print(f"round {number}: {name}: {speed:,.1f} texts/s", file=sys.stderr)

    def median(rounds: list[Figures]) -> Figures:
        speeds = [run["texts_per_second"] for run in rounds]
        return dict(rounds[speeds.index(statistics.median_low(speeds))], rounds=speeds)

    return {name: median(rounds) for name, rounds in runs.items()}
