"""Runs emb-gam and its peers in turns on the same texts, and prints speeds and ratios."""

import argparse
import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

from . import options, report
from .bound import Shape, products_alone
from .contenders import Arena, Measure, in_turns
from .files import learned, read_tsv, student_alone

PEERS = [*report.TRANSFORMER_PEERS, "fasttext"]
LARGE_BATCHES = "--callers 1"
SINGLE_TEXTS = "--callers 64 --batch-size 1"


def ours(arena: Arena, args: argparse.Namespace) -> dict[str, Measure]:
    data, settings = args.data, learned(args.config)
    dictionary = Path(settings["dictionary"])
    cascade = arena.serve(settings)
    fallback = arena.router(dictionary, 1, args.model)
    loads = {
        "fallback": (fallback, "--passes 1"),
        "cascade": (cascade, "--passes 3"),
        "fallback-one-caller": (fallback, f"--passes 1 {LARGE_BATCHES}"),
        "fallback-64-callers": (fallback, f"--passes 1 {SINGLE_TEXTS}"),
        "cascade-one-caller": (cascade, f"--passes 2 {LARGE_BATCHES}"),
        "cascade-64-callers": (cascade, f"--passes 2 {SINGLE_TEXTS}"),
        "dictionary-grpc": (arena.router(dictionary, 0, None), "--seconds 2"),
    }
    if args.stricter:
        loads["cascade-1%"] = (arena.serve(learned(args.stricter)), "--passes 2")
    for name, config in [("student", args.config), ("smallest-student", args.smallest)]:
        if config and "student" in learned(config):
            loads[name] = (arena.serve(student_alone(config)), "--seconds 2")
    return {name: arena.bench(router, data, flags) for name, (router, flags) in loads.items()} | {
        "products": products_alone(Shape.of(args.model, read_tsv(data)[0]), args.built),
        "dictionary": arena.in_process(dictionary, data),
    }


def main() -> None:
    parser = options.parser(__doc__)
    parser.add_argument("--config", type=options.absolute, required=True, help="learned at 2%%")
    parser.add_argument("--stricter", type=options.absolute, help="learned at 1%%")
    parser.add_argument("--smallest", type=options.absolute, help="learned from few texts")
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
