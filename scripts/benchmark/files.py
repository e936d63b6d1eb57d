"""The benchmark's texts and settings, and what Linux says of a process's memory."""

import tempfile
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).resolve().parents[2]


def read_tsv(path: Path) -> tuple[list[str], list[str]]:
    """The texts and labels of an unquoted TSV whose header is `text`, `label`."""
    header, *lines = path.read_text(encoding="utf-8").rstrip("\n").split("\n")
    if header != "text\tlabel":
        raise SystemExit(f"{path}: the header must be `text`, a tab and `label`")
    rows = [line.split("\t") for line in lines]
    return [row[0] for row in rows], [row[1] for row in rows]


def write_tsv(path: Path, texts: list[str], labels: list[str]) -> Path:
    rows = (f"{text}\t{label}\n" for text, label in zip(texts, labels, strict=True))
    path.write_text("text\tlabel\n" + "".join(rows), encoding="utf-8")
    return path


def learned(config: Path) -> dict[str, Any]:
    """What `emb-gam learn` wrote, with paths that hold in any folder."""
    settings = yaml.safe_load(config.read_text(encoding="utf-8"))
    settings["dictionary"] = str(config.resolve().parent / settings["dictionary"])
    if student := settings.get("student"):
        student["file"] = str(config.resolve().parent / student["file"])
    return dict(settings)


def student_alone(config: Path) -> dict[str, Any]:
    """Settings under which the student answers every text that has a word it knows."""
    settings = learned(config)
    settings["student"]["threshold"] = 0
    # Under another name the dictionary has no certificate, and so no gate.
    bare = Path(tempfile.mkdtemp()) / "dictionary.egam"
    bare.symlink_to(settings["dictionary"])
    settings["dictionary"] = str(bare)
    for key in ["max_disagreement", "rule_out"]:
        settings.pop(key, None)
    return settings | {"threshold": 1, "require_certificate": False, "audit": {"share": 0}}


def peak_memory_bytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM"))


def forget_peak_memory(pid: int) -> None:
    Path(f"/proc/{pid}/clear_refs").write_text("5")
