"""The peers as a careful user would run them. Each imports only what it needs."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from .files import read_tsv

CORES = len(os.sched_getaffinity(0))
BATCH_SIZES = [1, 4, 8, 16, 32]

Classify = Callable[[list[str]], list[str]]
# Each way to run a peer, by name. The fastest is the one that is measured.
Settings = Iterator[tuple[str, Classify]]


def pipeline(model: str) -> Settings:
    import transformers

    loaded = transformers.pipeline("text-classification", model=model, device="cpu")

    def classify(batch_size: int, texts: list[str]) -> list[str]:
        return [one["label"] for one in loaded(texts, batch_size=batch_size, truncation=True)]

    for batch_size in BATCH_SIZES:
        yield f"batch {batch_size}", partial(classify, batch_size)


def onnx_runtime(graph: Path) -> Settings:
    import onnxruntime

    for callers in sorted({1, CORES}):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = CORES // callers
        session = onnxruntime.InferenceSession(graph, options)
        yield from sorted_batches(graph.parent, callers, partial(session.run, None))


def open_vino(graph: Path) -> Settings:
    import openvino

    def infer(compiled: Any, inputs: dict[str, Any]) -> Any:
        return compiled.create_infer_request().infer(inputs)

    for callers in sorted({1, CORES}):
        options = {"NUM_STREAMS": str(callers), "INFERENCE_NUM_THREADS": str(CORES)}
        compiled = openvino.Core().compile_model(graph, "CPU", options)
        yield from sorted_batches(graph.parent, callers, partial(infer, compiled))


def sorted_batches(export: Path, callers: int, run: Callable[[dict[str, Any]], Any]) -> Settings:
    """Sorts the texts by their number of tokens, so that next to nothing is spent on padding."""
    import numpy as np
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(str(export / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(512)
    labels = (export / "labels.txt").read_text().splitlines()

    def classes(batch: list[list[int]]) -> list[int]:
        ids, mask = np.zeros((2, len(batch), len(batch[-1])), dtype=np.int64)
        for row, tokens in enumerate(batch):
            ids[row, : len(tokens)], mask[row, : len(tokens)] = tokens, 1
        return list(run({"input_ids": ids, "attention_mask": mask})[0].argmax(1))

    def classify(size: int, texts: list[str]) -> list[str]:
        tokens = [encoding.ids for encoding in tokenizer.encode_batch(texts)]
        order = sorted(range(len(texts)), key=lambda text: len(tokens[text]))
        batches = [[tokens[t] for t in order[at : at + size]] for at in range(0, len(order), size)]
        with ThreadPoolExecutor(callers) as pool:
            found = [label for batch in pool.map(classes, batches) for label in batch]
        return [labels[label] for _, label in sorted(zip(order, found, strict=True))]

    for size in BATCH_SIZES:
        yield f"batch {size}, {callers} at once", partial(classify, size)


def fast_text(train: Path, scratch: Path) -> Settings:
    import fasttext

    lines = (f"__label__{label} {text}\n" for text, label in zip(*read_tsv(train), strict=True))
    (scratch / "fasttext.txt").write_text("".join(lines), encoding="utf-8")

    settings = {"wordNgrams": 3, "epoch": 25, "lr": 0.5, "thread": 1, "verbose": 0}
    model = fasttext.train_supervised(str(scratch / "fasttext.txt"), **settings)

    def classify(texts: list[str]) -> list[str]:
        # Given a list, fastText loops in C++, on one thread.
        return [labels[0].removeprefix("__label__") for labels in model.predict(texts)[0]]

    yield "trigrams, one thread", classify
