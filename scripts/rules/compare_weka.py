#!/usr/bin/env python3
"""Run emb-gam's PART and Weka's on the same tables, and print both sets of figures as JSON.

SALIENCY is a file from `emb-gam rules --save-saliency`. The seconds are those that each program
reports for inducing its list from the table, on one thread.
"""

import argparse
import json
import re
import subprocess
import tempfile
from pathlib import Path
from statistics import fmean

Figures = dict[str, float]


def timed(*command: object) -> tuple[str, float]:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    seconds = re.search(r"(?:build model:|table took) ([\d.]+) seconds", done.stdout + done.stderr)
    if done.returncode or not seconds:
        raise SystemExit(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout, float(seconds[1])


def first_texts(saliency: Path, count: int, out: Path) -> Path:
    """Keeps the first `count` training texts, and all else."""
    kept = []
    with saliency.open(encoding="utf-8") as lines:
        for line in filter(str.strip, lines):
            row = json.loads(line)
            is_training = "words" in row and row.get("split", "train") == "train"
            count -= is_training
            if count >= 0 or not is_training:
                kept.append(line)
    out.write_text("".join(kept), encoding="utf-8")
    return out


def run_emb_gam(args: argparse.Namespace, folder: Path) -> Figures:
    saliency = first_texts(args.saliency, args.texts, folder / "saliency.jsonl")
    files = ["--saliency", saliency, "--out", folder / "rules.json", "--save-tables", folder]
    plain = ["--method", "paper", "--no-simplify", "--max-rules", args.texts, "--json"]
    settings = ["--features", args.features, "--confidence", 0.25, "--min-leaf", args.min_leaf]
    output, seconds = timed(args.emb_gam, "rules", *files, *plain, *settings)
    report = json.loads(output)
    return {"fidelity": report["fidelity"], "rules": report["rules"], "seconds": seconds}


def run_weka(args: argparse.Namespace, folder: Path) -> Figures:
    # Trees over sparse features are deep, and Weka recurses.
    java = ["java", "-Xss64m", "-Xmx4g", "-cp", args.weka, "weka.classifiers.rules.PART"]
    tables = ["-t", folder / "train.arff", "-T", folder / "test.arff"]
    output, seconds = timed(*java, "-C", 0.25, "-M", args.min_leaf, *tables)
    rules = re.search(r"Number of Rules\s*:\s*(\d+)", output)
    if not rules:
        raise SystemExit(f"Weka gave no rules:\n{output}")
    return {"fidelity": macro_f1(output), "rules": int(rules[1]), "seconds": seconds}


def macro_f1(weka_output: str) -> float:
    on_test = weka_output.rpartition("=== Confusion Matrix ===")[2]
    rows = [line.partition("|")[0] for line in on_test.splitlines() if "|" in line]
    matrix = [list(map(int, row.split())) for row in rows]
    totals = [sum(row) + sum(other[at] for other in matrix) for at, row in enumerate(matrix)]
    return fmean(2 * matrix[at][at] / total for at, total in enumerate(totals) if total)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("saliency", type=Path)
    parser.add_argument("--texts", type=int, default=3000, help="training texts to use")
    parser.add_argument("--features", type=int, default=1000)
    parser.add_argument("--min-leaf", type=int, default=2)
    parser.add_argument("--emb-gam", type=Path, default=Path("target/release/emb-gam"))
    parser.add_argument("--weka", type=Path, default=Path("/usr/share/java/weka.jar"))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        ours = run_emb_gam(args, Path(folder))
        print(json.dumps({"emb-gam": ours, "weka": run_weka(args, Path(folder))}, indent=2))


if __name__ == "__main__":
    main()
