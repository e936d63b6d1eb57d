"""Makes a classifier with real weights in minutes: a head trained on a frozen encoder.

python -m scripts.families.head answerdotai/ModernBERT-base train.tsv OUT
"""

import argparse
import random
from pathlib import Path

import torch
import transformers

from ..benchmark.files import read_tsv

BATCH = 32


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("encoder")
    flags.add_argument("train", type=Path, help="TSV of text, label")
    flags.add_argument("out", type=Path)
    flags.add_argument("--texts", type=int, default=1500)
    args = flags.parse_args()

    torch.manual_seed(0)
    rows = random.Random(0).sample(list(zip(*read_tsv(args.train), strict=True)), args.texts)
    rows.sort(key=lambda row: len(row[0]))
    names = sorted({label for _, label in rows})
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.encoder)
    kind = transformers.AutoModelForSequenceClassification
    model = kind.from_pretrained(args.encoder, id2label=dict(enumerate(names))).eval()

    last = [layer for layer in model.modules() if isinstance(layer, torch.nn.Linear)][-1]
    seen: list[torch.Tensor] = []
    last.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    with torch.no_grad():
        for start in range(0, len(rows), BATCH):
            texts = [text for text, _ in rows[start : start + BATCH]]
            model(**tokenizer(texts, padding=True, truncation=True, return_tensors="pt"))

    features = torch.cat(seen)
    mean = features.mean(0)
    spread = (features - mean).std()
    scaled = (features - mean) / spread
    classes = torch.tensor([names.index(label) for _, label in rows])
    head = torch.nn.Linear(features.shape[1], len(names))
    optimizer = torch.optim.Adam(head.parameters(), lr=3e-3)
    for _ in range(400):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(head(scaled), classes)
        torch.autograd.backward(loss + 0.1 * head.weight.square().sum())
        optimizer.step()
    last.weight.data = head.weight.data / spread
    last.bias.data = head.bias.data - last.weight.data @ mean
    print(f"training accuracy {(last(features).argmax(1) == classes).float().mean():.3f}")
    model.save_pretrained(args.out)
    tokenizer.save_pretrained(args.out)


if __name__ == "__main__":
    main()
