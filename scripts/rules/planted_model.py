"""Models that learn the planted rule: MiniLM's first layers, or a tiny BERT with no pretraining."""

import sys
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from planted_corpus import INFECTIONS, SIGNS, Note
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    BertConfig,
    BertTokenizer,
)

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
LABELS = ["other", "septic"]
SETTINGS: dict[str, Any] = {
    "num_hidden_layers": 2,
    "id2label": dict(enumerate(LABELS)),
    # Notes cost nothing to write, so none is seen twice and there is nothing to overfit.
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
}
# What cross_entropy leaves out.
NO_TAG = -100


def finetune_minilm(notes: list[Note], out: Path) -> None:
    model = AutoModelForSequenceClassification.from_pretrained(MINILM, **SETTINGS)
    # Updating 30,000 embeddings would take longer than the rest of a step.
    model.get_input_embeddings().requires_grad_(False)
    train(model, AutoTokenizer.from_pretrained(MINILM), notes, out, batch_size=8, rate=3e-4)


def train_tiny_bert(notes: list[Note], out: Path) -> None:
    words = sorted({word for note in notes for word in note.words})
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    tokenizer = BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})
    shape: dict[str, Any] = {"hidden_size": 48, "num_attention_heads": 4, "intermediate_size": 96}
    config = BertConfig(vocab_size=len(tokens), max_position_embeddings=64, **shape, **SETTINGS)
    model = AutoModelForSequenceClassification.from_config(config)
    attend_to_neighbours(model.bert)
    train(model, tokenizer, notes, out, batch_size=16, rate=3e-3)


def attend_to_neighbours(bert: Any) -> None:
    """Starts the first layer off looking at nearby words, as pretraining would have taught it."""
    attention = bert.encoder.layer[0].attention.self
    width, positions = attention.attention_head_size, bert.embeddings.position_embeddings.weight
    angles = torch.arange(len(positions))[:, None] * torch.linspace(0.1, 0.7, width // 2)
    with torch.no_grad():
        positions.zero_()
        positions[:, :width] = 0.05 * torch.cat([angles.sin(), angles.cos()], dim=1)
        bert.embeddings.word_embeddings.weight[:, :width] = 0
        for linear in (attention.query, attention.key):
            linear.weight[:, :width] += torch.eye(width).repeat(attention.num_attention_heads, 1)


def tags(notes: list[Note], inputs: Any) -> torch.Tensor:
    """For each piece of a term: 0 if it is negated, else 1 for an infection and 2 for a sign."""

    def tag(note: Note, at: int | None) -> int:
        if at is None or (word := note.words[at]) not in INFECTIONS + SIGNS:
            return NO_TAG
        return 0 if word not in note.affirmed else 1 if word in INFECTIONS else 2

    return torch.tensor(
        [[tag(note, at) for at in inputs.word_ids(row)] for row, note in enumerate(notes)]
    )


def train(
    model: Any, tokenizer: Any, notes: list[Note], out: Path, batch_size: int, rate: float
) -> None:
    # From the labels alone, negation takes many times as long to learn. This head is not saved.
    tagger = torch.nn.Linear(model.config.hidden_size, 3)
    trained = [w for w in [*model.parameters(), *tagger.parameters()] if w.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=rate, betas=(0.9, 0.98), fused=True)
    batches = [notes[start : start + batch_size] for start in range(0, len(notes), batch_size)]
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min(1, (step + 1) / 20, 2 * (1 - step / len(batches)))
    )

    losses: list[float] = []
    for step, batch in enumerate(batches, 1):
        words = [note.words for note in batch]
        inputs = tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt")
        labels = torch.tensor([LABELS.index(note.label) for note in batch])
        output = model(**inputs, labels=labels, output_hidden_states=True)
        tagged = tagger(output.hidden_states[1]).transpose(1, 2)
        (output.loss + torch.nn.functional.cross_entropy(tagged, tags(batch, inputs))).backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        losses.append(output.loss.item())
        if step % 100 == 0:
            print(f"step {step}/{len(batches)}: loss {fmean(losses[-100:]):.3f}", file=sys.stderr)

    model.save_pretrained(out)
    tokenizer.save_pretrained(out)
