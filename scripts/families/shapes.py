"""A classifier of a published model's shape, with random weights, to time a family without any.

python -m scripts.families.shapes deberta-v3-base OUT
"""

import argparse
from pathlib import Path
from typing import Any

import torch
import transformers

from .tiny import DEBERTA_V3

# It cuts English into about as many tokens as the families' own.
TOKENIZER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
BASE = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "vocab_size": 30522,
    "id2label": {0: "negative", 1: "positive"},
}
SHAPES: dict[str, tuple[str, dict[str, Any]]] = {
    "deberta-v3-base": ("deberta-v2", DEBERTA_V3 | {"position_buckets": 256}),
    "electra-base": ("electra", {"embedding_size": 768}),
    "camembert-base": ("camembert", {"max_position_embeddings": 514}),
}


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("shape", choices=SHAPES)
    flags.add_argument("out", type=Path)
    args = flags.parse_args()

    model_type, settings = SHAPES[args.shape]
    config = transformers.AutoConfig.for_model(model_type, **BASE | settings)
    torch.manual_seed(0)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(args.out)
    transformers.AutoTokenizer.from_pretrained(TOKENIZER).save_pretrained(args.out)


if __name__ == "__main__":
    main()
