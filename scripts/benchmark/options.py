"""The flags that both comparisons take."""

import argparse
from pathlib import Path

from .files import ROOT

SST2_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def absolute(path: str) -> Path:
    return Path(path).resolve()


def model_name(name: str) -> str:
    return str(absolute(name)) if Path(name).is_dir() else name


def parser(description: str | None) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("--data", type=absolute, required=True, help="TSV of text, label")
    flags.add_argument("--model", type=model_name, default=SST2_MODEL)
    flags.add_argument("--rounds", type=int, default=3, help="the median one is reported")
    flags.add_argument(
        "--built",
        type=absolute,
        default=ROOT / "target/release",
        help="where `cargo build --release --bins --examples` put its output",
    )
    return flags
