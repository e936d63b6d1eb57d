"""Sends recorded texts once through a new proxy, with the openai client's `.parse` and an enum.

Texts come 50 a second while the proxy has a round to learn, and otherwise as fast as they can.
Calls and disagreement are counted here, not read from the proxy.
"""

import argparse
import json
import random
import tempfile
import time
import urllib.request
from enum import Enum
from pathlib import Path
from typing import Any

import openai
import pydantic

from ..benchmark.files import ROOT
from .replay import Replay, proxy, recorded

TEXTS_PER_SECOND = 50
LAST = 2000


def is_learning(origin: str) -> bool:
    with urllib.request.urlopen(f"{origin}/status") as reply:
        learners = [task["learner"] for task in json.load(reply)["classifiers"].values()]
    # It looks for work once a second, so the pace slows just before that.
    return not learners or any(it.get("texts", 1) >= 0.85 * it.get("wanted", 0) for it in learners)


def send(origin: str, rows: list[tuple[str, str]]) -> list[tuple[bool, bool]]:
    """For each text: whether its answer was cheap, and whether it differs from the LLM's."""
    names: Any = Enum
    labels = names(
        "Label", {f"l{at}": it for at, it in enumerate(sorted(set(dict(rows).values())))}
    )
    schema = pydantic.create_model("Intent", label=(labels, ...))
    chat = openai.OpenAI(base_url=f"{origin}/v1", api_key="key").chat.completions.with_raw_response
    served, is_paced = [], True
    for at, (text, label) in enumerate(rows):
        started = time.perf_counter()
        is_paced = is_learning(origin) if at % 10 == 0 else is_paced
        reply = chat.parse(
            model="recorded",
            messages=[
                {"role": "system", "content": "Which intent?"},
                {"role": "user", "content": text},
            ],
            response_format=schema,
        )
        parsed: Any = reply.parse().choices[0].message.parsed
        served.append((reply.headers["x-embgam-route"] != "fallback", parsed.label.value != label))
        time.sleep(is_paced * max(0, started + 1 / TEXTS_PER_SECOND - time.perf_counter()))
    return served


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="JSON Lines with `text` and `label`")
    parser.add_argument("--seed", type=int, default=0, help="for the order of the texts")
    parser.add_argument("--emb-gam", type=Path, default=ROOT / "target/release/emb-gam")
    args = parser.parse_args()
    rows = recorded(*args.files)
    replay = Replay(dict(rows))
    rows = [(text, replay.labels[text]) for text, _ in rows]
    random.Random(args.seed).shuffle(rows)
    with tempfile.TemporaryDirectory() as name:
        with proxy(args.emb_gam, f"{replay.origin}/v1", Path(name)) as origin:
            served = send(origin, rows)
        print(Path(name, "log").read_text())
    print(f"calls saved in all: {1 - replay.calls / len(rows):.1%}")
    print(f"coverage of the last {LAST:,}: {sum(it for it, _ in served[-LAST:]) / LAST:.1%}")
    print(f"disagreement: {sum(it for _, it in served) / len(rows):.2%}")


if __name__ == "__main__":
    main()
