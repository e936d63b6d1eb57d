"""Compares a model's answers in each precision with those of transformers.

python -m scripts.families.agreement MODEL validation.tsv
"""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

import torch
import transformers

from ..benchmark.files import ROOT, read_tsv
from .tiny import ODD_TEXTS

BATCH = 16


def ours(built: Path, model: str, precision: str, texts: list[str]) -> list[dict[str, Any]]:
    command = [str(built / "examples/dump"), model, "--precision", precision]
    rows = "".join(json.dumps({"text": text}) + "\n" for text in texts)
    done = subprocess.run(command, input=rows, text=True, stdout=subprocess.PIPE, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("model")
    flags.add_argument("data", type=Path, help="TSV of text, label")
    flags.add_argument("--built", type=Path, default=ROOT / "target/release")
    args = flags.parse_args()

    torch.set_grad_enabled(False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(args.model).eval()
    is_multi_label = model.config.problem_type == "multi_label_classification"

    def probabilities(texts: list[str]) -> Any:
        logits = model(
            **tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        ).logits
        return logits.sigmoid() if is_multi_label else logits.softmax(1)

    def labels(rows: Any) -> Any:
        return rows > 0.5 if is_multi_label else rows.argmax(1, keepdim=True)

    def stacked(rows: list[dict[str, Any]]) -> Any:
        return torch.tensor([row["probabilities"] for row in rows])

    texts = sorted(read_tsv(args.data)[0], key=len)
    odd = ODD_TEXTS + texts[::50]
    got = ours(args.built, args.model, "fp32", odd)
    same_ids = [row["ids"] for row in got] == tokenizer(odd, truncation=True)["input_ids"]
    gap = (stacked(got) - torch.cat([probabilities([text]) for text in odd])).abs().max()
    print(f"fp32 on {len(odd)} texts: same ids {same_ids}, probabilities within {gap:.1e}")

    due = torch.cat([probabilities(texts[at : at + BATCH]) for at in range(0, len(texts), BATCH)])
    for precision in ["int8", "auto"]:
        found = stacked(ours(args.built, args.model, precision, texts))
        same, gap = (labels(found) == labels(due)).all(1).float().mean(), (found - due).abs().max()
        print(f"{precision} on {len(texts)}: same label {same:.2%}, probabilities within {gap:.1e}")


if __name__ == "__main__":
    main()
