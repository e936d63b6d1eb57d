"""Runs emb-gam and its peers in turns on the same texts, and prints speeds and ratios."""

import argparse
import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

from . import options, report
from .bound import Shape, products_alone
from .contenders import Arena, Measure, in_turns
from .files import read_tsv

PEERS = [*report.TRANSFORMER_PEERS, "fasttext"]
LARGE_BATCHES = "--callers 1"
SINGLE_TEXTS = "--callers 64 --batch-size 1"


def ours(arena: Arena, args: argparse.Namespace) -> dict[str, Measure]:
    dictionary, data, model = args.dictionary, args.data, args.model
    curve = arena.emb_gam("eval", "--dictionary", dictionary, "--model", model, "--data", data)
    router = arena.router(dictionary, curve["threshold_at_2_percent"], model)
    stricter = f"--threshold {curve['threshold_at_1_percent']}"
    loads = {
        "fallback": "--passes 1 --threshold 1",
        "cascade-1%": f"--passes 2 {stricter}",
        "cascade": "--passes 3",
        "fallback-one-caller": f"--passes 1 --threshold 1 {LARGE_BATCHES}",
        "fallback-64-callers": f"--passes 1 --threshold 1 {SINGLE_TEXTS}",
        "cascade-one-caller": f"--passes 3 {LARGE_BATCHES}",
        "cascade-64-callers": f"--passes 3 {SINGLE_TEXTS}",
    }
    return {name: arena.bench(router, data, flags) for name, flags in loads.items()} | {
        "products": products_alone(Shape.of(model, read_tsv(data)[0]), args.built),
        "dictionary": arena.in_process(dictionary, data),
        "dictionary-grpc": arena.bench(arena.router(dictionary, 0, None), data, "--seconds 2"),
    }


def main() -> None:
    parser = options.parser(__doc__)
    parser.add_argument("--train", type=options.absolute, help="TSV that fastText is trained on")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--json", type=Path, help="write every figure here")
    parser.add_argument("--plot", type=Path, help="write a PNG or SVG here")
    args = parser.parse_args()
    if "fasttext" in args.peers and not args.train:
        parser.error("fastText needs --train")

    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        arena = Arena(args.built, Path(scratch), stack)
        contenders = ours(arena, args)
        for peer in args.peers:
            contenders[peer] = arena.peer(peer, args.model, args.data, args.train or args.data)
        results = in_turns(contenders, args.rounds)
    print(report.speeds(results), report.ratios(results), sep="\n")
    if args.json:
        args.json.write_text(json.dumps(results, indent=2))
    if args.plot:
        report.plot(results, args.plot)


if __name__ == "__main__":
    main()
