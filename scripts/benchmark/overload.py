"""Sends more than the model can take, at a steady rate, and counts what arrives in time."""

import argparse
import asyncio
import itertools
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import grpc

from .contenders import Arena
from .files import ROOT, read_tsv
from .report import table

sys.path.append(str(ROOT / "proto"))
router_pb2, router_pb2_grpc = grpc.protos_and_services("embgam/v1/router.proto")

BATCH = 32
DEADLINE = 2.0
CALLERS = 4

Batches = Iterator[list[str]]


async def ask(stub: Any, texts: list[str], deadline: float | None) -> tuple[int, float]:
    """How many of the texts the model answered, and after how many seconds."""
    started = time.perf_counter()
    try:
        reply = await stub.Classify(router_pb2.ClassifyRequest(texts=texts), timeout=deadline)
        answered = sum(one.route == router_pb2.ROUTE_FALLBACK for one in reply.predictions)
    except grpc.RpcError:
        answered = 0
    return answered, time.perf_counter() - started


async def capacity(stub: Any, batches: Batches, seconds: float) -> float:
    started = time.perf_counter()

    async def caller() -> int:
        answered = 0
        while time.perf_counter() - started < seconds:
            answered += (await ask(stub, next(batches), None))[0]
        return answered

    answered = sum(await asyncio.gather(*(caller() for _ in range(CALLERS))))
    return answered / (time.perf_counter() - started)


async def overload(stub: Any, batches: Batches, times: int, seconds: float) -> list[str]:
    most = await capacity(stub, batches, seconds / 3)
    started, calls, gap = time.perf_counter(), [], BATCH / (times * most)
    for at in range(int(seconds / gap)):
        await asyncio.sleep(started + at * gap - time.perf_counter())
        calls.append(asyncio.create_task(ask(stub, next(batches), DEADLINE)))
    outcomes = await asyncio.gather(*calls)
    rate = sum(answered for answered, _ in outcomes) / (time.perf_counter() - started)
    # Before and after, since a shared machine's speed drifts.
    most = (most + await capacity(stub, batches, seconds / 3)) / 2
    waits = [wait for answered, wait in outcomes if answered < BATCH]
    late = sum(wait > DEADLINE / 2 for wait in waits) / len(waits)
    median = f"{1000 * statistics.median(waits):.0f} ms"
    return [f"{times}×", f"{most:.0f}", f"{rate / most:.0%}", median, f"{late:.1%}"]


async def measure(address: str, texts: list[str], seconds: float) -> list[list[str]]:
    endless = itertools.cycle(texts)
    batches = (list(itertools.islice(endless, BATCH)) for _ in itertools.count())
    async with grpc.aio.insecure_channel(address.removeprefix("http://")) as channel:
        stub = router_pb2_grpc.RouterServiceStub(channel)
        return [await overload(stub, batches, times, seconds) for times in (2, 10)]


def replica(arena: Arena, model: str) -> str:
    command = [arena.built / "bert-fallback", "serve", "--model", model, "--listen", "127.0.0.1:0"]
    process = arena.start(command, subprocess.PIPE)
    assert process.stderr
    return next(found[1] for line in process.stderr if (found := re.search(r"on (http\S+)", line)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a TSV of `text` and `label`")
    parser.add_argument("--dictionary", type=Path, required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--built", type=Path, default=ROOT / "target/release")
    args = parser.parse_args()
    rows = []
    for where in ["in process", "a replica"]:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            arena = Arena(args.built, Path(folder), stack)
            is_remote = where == "a replica"
            fallback = {"endpoints": [replica(arena, args.model)]} if is_remote else None
            settings = {"dictionary": str(args.dictionary.resolve()), "threshold": 1}
            router = arena.serve(settings | {"fallback": fallback or {"model": args.model}})
            figures = asyncio.run(measure(router.address, read_tsv(args.data)[0], args.seconds))
            rows += [[where, *row] for row in figures]
    heads = ["model", "load", "capacity, texts/s", "of it in time", "median wait of the rest"]
    print(table([*heads, "of the rest, waited over 1 s"], rows))


if __name__ == "__main__":
    main()
