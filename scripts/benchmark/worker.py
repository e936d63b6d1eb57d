"""One peer in a process of its own: it picks its fastest settings, then times a pass on request."""

import json
import os
import sys
import time
from pathlib import Path

from . import engines
from .files import forget_peak_memory, peak_memory_bytes, read_tsv

TRIAL_CHARACTERS = 7_000
LEAST_TRIAL_TEXTS = 4
LEAST_SECONDS = 1.0


def settings_of(peer: str, model: str, train: Path, scratch: Path) -> engines.Settings:
    match peer:
        case "pipeline":
            return engines.pipeline(model)
        case "onnxruntime-fp32" | "onnxruntime-int8":
            return engines.onnx_runtime(scratch / f"{peer.removeprefix('onnxruntime-')}.onnx")
        case "openvino":
            return engines.open_vino(scratch / "fp32.onnx")
        case _:
            return engines.fast_text(train, scratch)


def trial_texts(peer: str, texts: list[str]) -> list[str]:
    """For a peer that sorts, texts as close in length as its batches of the whole file will be."""
    count = max(LEAST_TRIAL_TEXTS, TRIAL_CHARACTERS * len(texts) // sum(map(len, texts)))
    if peer == "pipeline":
        return texts[:count]
    start = max(0, len(texts) - count) // 2
    return sorted(texts, key=len)[start : start + count]


def fastest(settings: engines.Settings, texts: list[str]) -> tuple[str, engines.Classify]:
    def seconds(setting: tuple[str, engines.Classify]) -> float:
        setting[1](texts[:2])
        started = time.perf_counter()
        setting[1](texts)
        return time.perf_counter() - started

    return min(settings, key=seconds)


def main() -> None:
    peer, model, data, train, scratch = sys.argv[1:]
    texts, labels = read_tsv(Path(data))
    settings = settings_of(peer, model, Path(train), Path(scratch))
    setting, classify = fastest(settings, trial_texts(peer, texts))
    forget_peak_memory(os.getpid())
    print(json.dumps(setting), flush=True)
    for _ in sys.stdin:
        started, answered = time.perf_counter(), 0
        while (seconds := time.perf_counter() - started) < LEAST_SECONDS:
            answers = classify(texts)
            answered += len(answers)
        right = sum(a.lower() == b.lower() for a, b in zip(answers, labels, strict=True))
        result = {
            "texts_per_second": answered / seconds,
            "accuracy": right / len(texts),
            "memory_bytes": peak_memory_bytes(os.getpid()),
        }
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
