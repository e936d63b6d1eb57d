"""The speed of `classify --max-disagreement` from nothing, beside the teacher alone.

The teacher alone, and transformers' pipeline, are timed on the table's first rows. Disagreement is
counted on those rows too.
"""

import json
import tempfile
import time
from pathlib import Path

from .benchmark.options import absolute
from .benchmark.report import table
from .student.work import Work, parser, read_texts, work_of

PIPELINE_ROWS = 200
PIPELINE_BATCHES = (1, 8, 32)


def pipeline_speed(model: str, labels: str, texts: list[str]) -> float:
    """At its fastest batch size."""
    import transformers

    pipeline = transformers.pipeline("zero-shot-classification", model, device="cpu")
    speeds = []
    for batch in PIPELINE_BATCHES:
        started = time.perf_counter()
        pipeline(texts, candidate_labels=labels.split(","), batch_size=batch)
        speeds.append(len(texts) / (time.perf_counter() - started))
    return max(speeds)


def job(work: Work, texts: list[str], *flags: object) -> tuple[float, list[str], str]:
    """Its rows a second, its labels, and its row of the table."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "answers.jsonl")
        files = ["--input", work.file_of("table", texts), "--output", output]
        more = ["--cache-dir", folder] if "--max-disagreement" in flags else []
        done = work.timed("classify", "--model", work.model, *files, *flags, *more)
        labels = [json.loads(line)["label"] for line in output.read_bytes().splitlines()]
    asked = done["routes"]["fallback"] / len(texts)
    return (
        len(texts) / done["seconds"],
        labels,
        f"{asked:.1%} asked, {done['peak_bytes'] >> 20} MiB",
    )


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--input", type=absolute, required=True, help="lines, or a TSV")
    flags.add_argument("--labels", help="for an NLI model, with commas between them")
    args = flags.parse_args()
    work, texts = work_of(args), read_texts(args.input)
    teacher = ["--labels", args.labels] if args.labels else []
    # The first run builds the model's graph, which is then cached.
    job(work, texts[:10], *teacher)
    alone, truth, note = job(work, texts[: len(texts) // 10], *teacher)
    learning, given, how = job(work, texts, *teacher, "--max-disagreement", 0.02)
    differing = sum(ours != its for ours, its in zip(given, truth, strict=False)) / len(truth)
    rows = [
        ("teacher alone", alone, note),
        ("learning", learning, f"{how}, {differing:.1%} differ"),
    ]
    if args.labels:
        rows.append(
            ("pipeline", pipeline_speed(work.model, args.labels, texts[:PIPELINE_ROWS]), "")
        )
    print(table(["way", "rows/s", ""], ([way, f"{speed:,.1f}", more] for way, speed, more in rows)))


if __name__ == "__main__":
    main()
