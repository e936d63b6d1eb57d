"""Finetunes a small encoder on a TSV of text and label, to have a teacher of several classes."""

import argparse
import random
from pathlib import Path

import torch
import transformers

from ..benchmark.files import read_tsv
from .peers import ENGLISH

BATCH = 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--texts", type=int, default=8000, help="how many of the last rows")
    args = parser.parse_args()
    rows = list(zip(*read_tsv(args.train), strict=True))[-args.texts :]
    names = sorted({label for _, label in rows})
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(ENGLISH)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        ENGLISH, id2label=dict(enumerate(names))
    )
    model.get_input_embeddings().requires_grad_(False)

    rows.sort(key=lambda row: len(row[0]))
    batches = [rows[start : start + BATCH] for start in range(0, len(rows), BATCH)]
    random.Random(0).shuffle(batches)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 20, len(batches))
    for batch in batches:
        inputs = tokenizer([text for text, _ in batch], padding=True, return_tensors="pt")
        model(
            **inputs, labels=torch.tensor([names.index(name) for _, name in batch])
        ).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    model.save_pretrained(args.out)
    tokenizer.save_pretrained(args.out)


if __name__ == "__main__":
    main()
