"""Certified coverage on every workload, for default `learn` and for its peers.

The peers need `pip install tracer-llm==0.3.3 'model2vec[distill,train]==0.13.0' scipy`, in an
environment of their own.
"""

import argparse
import gzip
import json
import tempfile
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ..benchmark.options import absolute
from ..benchmark.report import table
from . import peers
from .work import Json, Work, parser, read_texts, work_of

LOGGED = ["banking77_llm", "hate_forum_llm", "imdb_llm", "clinc150", "cold_zh"]
SENTENCES = ["sentences-3000", "sentences-20000", "sentences-300000"]
PEERS = {"tracer": peers.tracer, "tf-idf": peers.tf_idf, "model2vec": peers.model2vec}


@dataclass
class Workload:
    name: str
    train: Path
    test: Path


def open_workload(work: Work, data: Path, name: str) -> Workload:
    if name in LOGGED:
        return Workload(
            name, *(next((data / name).glob(f"{it}.*")) for it in ("train", "validation"))
        )
    folder, count = data / "imdb_sentences", int(name.split("-")[1])
    train = work.file_of(name, read_texts(folder / "train.txt.gz")[:count])
    return Workload(name, train, work.file_of("sentences", read_texts(folder / "validation.txt")))


def labelled(work: Work, path: Path) -> peers.Rows:
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    rows = [json.loads(line) for line in content.splitlines()]
    texts = [row["text"] for row in rows]
    if "label" in rows[0]:
        return [(row["text"], row["label"]) for row in rows]
    return list(zip(texts, work.teacher_labels(path.stem, texts), strict=True))


def ours(work: Work, workload: Workload, prefix: str) -> Json:
    config = work.folder / f"{prefix}{workload.name}.yaml"
    with tempfile.TemporaryDirectory() as empty:
        # Where it is timed, nothing that an earlier run embedded may be at hand.
        logged = ["--logged-labels", "--cache-dir", empty]
        teacher = logged if workload.name in LOGGED else ["--model", work.model]
        learned = work.timed("learn", "--data", workload.train, "--config", config, *teacher)
    (found,) = work.rows("eval", "--config", config, "--data", workload.test)
    return dict(found, cpu_seconds=learned["cpu_seconds"], learned=learned)


def peer(work: Work, workload: Workload, name: str) -> Json:
    train, test = labelled(work, workload.train), labelled(work, workload.test)
    started = time.process_time()
    answers = PEERS[name]([row for row in train if row[1]], [it for it, _ in test], work.folder)
    given = [(ours, its) for ours, (_, its) in zip(answers, test, strict=True) if ours is not None]
    return {
        "coverage": len(given) / len(test),
        "disagreement": sum(ours != its for ours, its in given) / len(test),
        "cpu_seconds": time.process_time() - started,
    }


def measure(work: Work, args: argparse.Namespace, name: str) -> list[str]:
    workload, cells = open_workload(work, args.data, name), [name]
    for contender in args.contenders:
        if contender in PEERS:
            compute = partial(peer, work, workload, contender)
        elif contender == "other":
            compute = partial(ours, replace(work, program=args.other), workload, "other-")
        else:
            compute = partial(ours, work, workload, "")
        found = work.kept(f"{contender}-{name}", compute)
        cells.append("{coverage:.1%} ({disagreement:.1%}), {cpu_seconds:,.0f} s".format(**found))
    return cells


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--data", type=absolute, required=True, help="has a folder for each set")
    flags.add_argument("--workloads", nargs="+", default=LOGGED + SENTENCES)
    names = ["emb-gam", *PEERS]
    flags.add_argument("--contenders", nargs="+", choices=[*names, "other"], default=names)
    flags.add_argument("--other", type=absolute, help="another build of emb-gam, to run as `other`")
    args = flags.parse_args()
    rows = [measure(work_of(args), args, name) for name in args.workloads]
    print(table(["coverage (disagreement), CPU time", *args.contenders], rows))


if __name__ == "__main__":
    main()
