"""Times one model's fallback and its peers in turns, on the same texts.

python -m scripts.families.speed --model MODEL --data validation.tsv --dictionary sst2.egam WORK
"""

import subprocess
from contextlib import ExitStack

from ..benchmark import options
from ..benchmark.contenders import Arena, in_turns
from ..benchmark.files import read_tsv, write_tsv

PEERS = ["onnxruntime-int8", "onnxruntime-fp32", "openvino"]


def main() -> None:
    parser = options.parser(__doc__)
    parser.add_argument("work", type=options.absolute, help="keeps the peers' exports")
    parser.add_argument("--dictionary", type=options.absolute, required=True, help="same labels")
    parser.add_argument("--texts", type=int, default=200)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    args = parser.parse_args()

    args.work.mkdir(exist_ok=True)
    texts = read_tsv(args.data)[0][: args.texts]
    # With fp32's answers as the labels, accuracy is agreement.
    classify = [args.built / "emb-gam", "classify", "--model", args.model, "--precision", "fp32"]
    answers = subprocess.check_output(classify, input="\n".join(texts), text=True).splitlines()
    data = write_tsv(args.work / "texts.tsv", texts, [line.split()[0] for line in answers])

    with ExitStack() as stack:
        arena, contenders = Arena(args.built, args.work, stack), {}
        for precision in ["auto", "int8"]:
            fallback = {"model": args.model, "precision": precision}
            router = arena.router(args.dictionary, 1, None, fallback=fallback)
            contenders[f"emb-gam {precision}"] = arena.bench(router, data, "--passes 1")
        for peer in args.peers:
            contenders[peer] = arena.peer(peer, args.model, data, data)
        results = in_turns(contenders, args.rounds)
    for name, run in results.items():
        spread = f"{min(run['rounds']):.0f} to {max(run['rounds']):.0f}"
        speed = f"{run['texts_per_second']:.1f} texts/s ({spread})"
        print(f"{name}: {speed}, fp32's label on {run['accuracy']:.1%}")


if __name__ == "__main__":
    main()
