"""Deletes the words that the student's explanation names, and as many others at random.

Prints how far the student's margin falls, and how often its label and the teacher's change.
"""

import json
import random
from pathlib import Path
from statistics import mean

from ..benchmark.files import student_alone
from ..benchmark.report import table
from .work import Json, Work, parser, read_texts, work_of

FEWEST_WORDS = 8


def without(text: str, words: list[Json]) -> str:
    left = bytearray(text.encode())
    for word in sorted(words, key=lambda word: -word["start"]):
        del left[word["start"] : word["end"]]
    return left.decode()


def measure(work: Work, config: Path, texts: list[str], counts: list[int]) -> list[Json]:
    alone = work.folder / "student-alone.yaml"
    alone.write_text(json.dumps(student_alone(config)))

    def answers(texts: list[str], *source: object) -> list[Json]:
        return work.rows("classify", *source, "--input", work.file_of("texts", texts))

    def both(texts: list[str]) -> tuple[list[Json], list[Json]]:
        return answers(texts, "--config", alone, "--explain"), answers(texts, "--model", work.model)

    texts = [text for text in texts if len(text.split()) >= FEWEST_WORDS]
    (student, teacher), draw, rows = both(texts), random.Random(0), []
    for count in counts:
        strongest = [sorted(one["contributions"], key=lambda w: -w["weight"]) for one in student]
        shuffled = [draw.sample(words, len(words)) for words in strongest]
        for name, ranked in [("strongest", strongest), ("random", shuffled)]:
            cut = [without(text, words[:count]) for text, words in zip(texts, ranked, strict=True)]
            after, teacher_after = both(cut)
            pairs = [(a, b) for a, b in zip(student, after, strict=True) if "margin" in b]
            kept = [b["margin"] * (1 if a["label"] == b["label"] else -1) for a, b in pairs]
            teachers = zip(teacher, teacher_after, strict=True)
            rows.append(
                {
                    "deleted": f"{count} {name}",
                    "margin lost": 1 - sum(kept) / sum(a["margin"] for a, _ in pairs),
                    "student changes": mean(margin < 0 for margin in kept),
                    "teacher changes": mean(a["label"] != b["label"] for a, b in teachers),
                }
            )
    return rows


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--test", type=Path, required=True, help="texts to report on")
    flags.add_argument("--config", type=Path, required=True, help="has a student, of two classes")
    flags.add_argument("--texts", type=int, default=1000)
    args = flags.parse_args()
    rows = measure(work_of(args), args.config, read_texts(args.test)[: args.texts], [1, 3])
    cells = ([row["deleted"], *(f"{share:.1%}" for share in [*row.values()][1:])] for row in rows)
    print(table(list(rows[0]), cells))


if __name__ == "__main__":
    main()
