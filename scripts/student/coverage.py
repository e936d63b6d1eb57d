"""Coverage against the number of texts, for `learn` and for peers that learn from its teacher."""

import argparse
import random
from functools import partial
from pathlib import Path

from ..benchmark.report import table
from . import peers
from .work import Json, Work, parser, read_texts, work_of

OURS = {
    "cascade": [],
    "stricter": ["--max-disagreement", "0.01"],
    "made-texts": ["--made-texts", "3"],
    "dictionary": ["--no-student"],
}
PEERS = {"fasttext": peers.fast_text, "model2vec": peers.model2vec}
RATE = 0.02


def joined(sentences: list[str], most: int) -> list[str]:
    """Documents of 1 to `most` sentences in a row."""
    lengths, documents, start = random.Random(0), [], 0
    while start < len(sentences):
        end = start + lengths.randint(1, most)
        documents.append(" ".join(sentences[start:end]))
        start = end
    return documents


def ours(work: Work, name: str, train: list[str], test: Path) -> Json:
    config = work.folder / f"{name}-{len(train)}.yaml"
    flags = ["--data", work.file_of("traffic", train), "--config", config, "--model", work.model]
    learned = work.timed("learn", *flags, *OURS[name])
    (found,) = work.rows("eval", "--config", config, "--data", test)
    return dict(found, learned=learned)


def peer(work: Work, name: str, train: list[str], test: list[str], every: list[str]) -> Json:
    guesses = PEERS[name](
        train, work.teacher_labels("train", every)[: len(train)], test, work.folder
    )
    ranked = sorted(zip(guesses, work.teacher_labels("test", test), strict=True), reverse=True)
    losses = [at for at, ((_, guess), label) in enumerate(ranked) if guess != label]
    answered = [*losses, len(test)][min(int(RATE * len(test)), len(losses))]
    return {"coverage_at_2_percent": answered / len(test)}


def cells(found: Json) -> list[str]:
    read_off = f"{found['coverage_at_2_percent']:.1%}"
    if "learned" not in found:
        return [read_off, "", "", "", ""]
    learned = found["learned"]
    certified = [f"{found['coverage']:.1%}", f"{found['disagreement']:.2%}"]
    return [
        read_off,
        *certified,
        f"{learned['seconds']:,.0f}",
        f"{learned['peak_bytes'] / 1e6:,.0f}",
    ]


def measure(args: argparse.Namespace) -> list[list[str]]:
    work = work_of(args)
    train, test = (joined(read_texts(path), args.join) for path in (args.train, args.test))
    test_file, rows = work.file_of("test", test), []
    for size in args.sizes:
        for name in args.contenders:
            if name in OURS:
                compute = partial(ours, work, name, train[:size], test_file)
            else:
                compute = partial(peer, work, name, train[:size], test, train)
            rows.append([f"{size:,}", name, *cells(work.kept(f"{name}-{size}", compute))])
    return rows


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--train", type=Path, required=True, help="texts to learn from")
    flags.add_argument("--sizes", type=int, nargs="+", default=[3_000, 20_000, 60_000, 300_000])
    flags.add_argument("--contenders", nargs="+", choices=[*OURS, *PEERS], default=[*OURS, *PEERS])
    flags.add_argument("--join", type=int, default=1, help="the most sentences in one text")
    header = ["texts", "contender", "at 2%, off the curve", "certified", "disagreement"]
    print(table([*header, "seconds", "peak MB"], measure(flags.parse_args())))


if __name__ == "__main__":
    main()
