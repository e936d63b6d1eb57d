"""The time that the proxy and nginx add to a request that they send on. It needs `nginx`."""

import argparse
import http.client
import json
import socket
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from ..benchmark.files import ROOT
from ..benchmark.report import table
from .replay import Replay, proxy

REQUESTS = 3000
PROMPT = "Answer the customer kindly, and at length. " * 50
NGINX = """daemon off; pid pid; error_log log; events {{}}
http {{
    access_log off;
    upstream llm {{ server {endpoint}; keepalive 4; }}
    server {{
        listen 127.0.0.1:{port};
        location / {{
            proxy_pass http://llm; proxy_http_version 1.1; proxy_set_header Connection "";
        }}
    }}
}}"""


def nginx(stack: ExitStack, endpoint: str, folder: Path) -> str:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "nginx.conf").write_text(NGINX.format(endpoint=endpoint, port=port))
    process = stack.enter_context(subprocess.Popen(["nginx", "-p", folder, "-c", "nginx.conf"]))
    stack.callback(process.terminate)
    time.sleep(1)
    return f"127.0.0.1:{port}"


def seconds(connection: http.client.HTTPConnection, text: str) -> float:
    turns = [{"role": "system", "content": PROMPT}, {"role": "user", "content": text}]
    body, started = json.dumps({"model": "m", "messages": turns}).encode(), time.perf_counter()
    connection.request("POST", "/v1/chat/completions", body, {"authorization": "Bearer key"})
    assert text.encode() in connection.getresponse().read()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--emb-gam", type=Path, default=ROOT / "target/release/emb-gam")
    args = parser.parse_args()
    replay = Replay(
        {f"Question {at}": f"Question {at} is a good one. " * 20 for at in range(REQUESTS)}
    )
    with ExitStack() as stack:
        folders = [Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(2)]
        direct = replay.origin.removeprefix("http://")
        ours = stack.enter_context(proxy(args.emb_gam, f"{replay.origin}/v1", folders[0]))
        ways = {
            "direct": direct,
            "nginx": nginx(stack, direct, folders[1]),
            "emb-gam": ours.removeprefix("http://"),
        }
        connections = [http.client.HTTPConnection(address) for address in ways.values()]
        turns = [[seconds(it, text) for it in connections] for text in replay.labels]
    shares = (statistics.quantiles(times, n=100) for times in zip(*turns, strict=True))
    rows = (
        [way, f"{1e3 * it[49]:.2f}", f"{1e3 * it[98]:.2f}"]
        for way, it in zip(ways, shares, strict=True)
    )
    print(table(["way", "p50, ms", "p99, ms"], rows))


if __name__ == "__main__":
    main()
