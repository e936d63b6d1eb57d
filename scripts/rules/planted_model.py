"""Finetunes the first layers of MiniLM on planted notes."""

import sys
from pathlib import Path

import torch
from planted_corpus import Note
from transformers import AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils import logging

BASE = "sentence-transformers/all-MiniLM-L6-v2"
LABELS = ["other", "septic"]
BATCH = 16
LEARNING_RATE = 4e-4


def finetune(notes: list[Note], layers: int, seed: int, out: Path) -> None:
    """One pass: notes cost nothing to write, so none is seen twice."""
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    torch.manual_seed(seed)
    tokenizer = AutoTokenizer.from_pretrained(BASE)
    model = AutoModelForSequenceClassification.from_pretrained(
        BASE,
        num_hidden_layers=layers,
        id2label=dict(enumerate(LABELS)),
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
    ).train()
    # Updating 30,000 embeddings would take longer than the rest of a step.
    model.get_input_embeddings().requires_grad_(False)
    trained = [weights for weights in model.parameters() if weights.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=LEARNING_RATE, betas=(0.9, 0.98), fused=True)
    batches = [notes[start : start + BATCH] for start in range(0, len(notes), BATCH)]
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min(1, (step + 1) / 20, 2 * (1 - step / len(batches)))
    )

    losses: list[float] = []
    for step, batch in enumerate(batches, 1):
        texts = [" ".join(note.words) for note in batch]
        labels = torch.tensor([LABELS.index(note.label) for note in batch])
        loss = model(**tokenizer(texts, padding=True, return_tensors="pt"), labels=labels).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        if step % 25 == 0:
            print(f"step {step}/{len(batches)}: loss {sum(losses[-25:]) / 25:.3f}", file=sys.stderr)

    model.save_pretrained(out)
    tokenizer.save_pretrained(out)
