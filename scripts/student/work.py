"""Runs emb-gam in a folder that keeps every result, so that a rerun goes on where one stopped."""

import argparse
import gzip
import json
import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..benchmark.files import ROOT
from ..benchmark.options import SST2_MODEL, absolute, model_name

Json = dict[str, Any]


@dataclass
class Work:
    folder: Path
    model: str
    program: Path

    def kept(self, name: str, compute: Callable[[], Json]) -> Json:
        path = self.folder / f"{name}.json"
        if not path.exists():
            path.write_text(json.dumps(compute()))
        return dict(json.loads(path.read_text()))

    def file_of(self, name: str, texts: list[str]) -> Path:
        path = self.folder / f"{name}.jsonl"
        path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        return path

    def rows(self, *arguments: object) -> list[Json]:
        command = [str(part) for part in [self.program, *arguments, "--json"]]
        return [json.loads(line) for line in subprocess.check_output(command).splitlines()]

    def timed(self, *arguments: object) -> Json:
        """A command's one object, with the seconds and the memory that it took."""
        command = [str(part) for part in [self.program, *arguments, "--json"]]
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert process.stdout
            printed = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"`emb-gam {arguments[0]}` failed")
        spent = {"seconds": time.perf_counter() - started, "peak_bytes": 1024 * usage.ru_maxrss}
        return dict(json.loads(printed), cpu_seconds=usage.ru_utime + usage.ru_stime, **spent)

    def teacher_labels(self, name: str, texts: list[str]) -> list[str]:
        def ask() -> Json:
            rows = self.rows(
                "classify", "--model", self.model, "--input", self.file_of(name, texts)
            )
            return {"labels": [row["label"] for row in rows]}

        return list(self.kept(f"{name}-labels", ask)["labels"])


def read_texts(path: Path) -> list[str]:
    """A text a line, or the first column of a TSV that has a header."""
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    lines = content.decode().rstrip("\n").split("\n")
    return [line.split("\t")[0] for line in lines[1:]] if path.suffix == ".tsv" else lines


def parser(description: str | None) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("--work", type=absolute, required=True, help="a folder for the results")
    flags.add_argument("--model", type=model_name, default=SST2_MODEL)
    flags.add_argument("--emb-gam", type=absolute, default=ROOT / "target/release/emb-gam")
    return flags


def work_of(args: argparse.Namespace) -> Work:
    args.work.mkdir(parents=True, exist_ok=True)
    return Work(args.work, args.model, args.emb_gam)
