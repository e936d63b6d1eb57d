"""Starts the two servers for the tests that call them from outside."""

import re
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import grpc

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "proto"))
messages, services = grpc.protos_and_services("embgam/v1/router.proto")


def wait_until(find, what):
    """Returns the first true value that `find` gives."""
    deadline = time.monotonic() + 300
    while not (found := find()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)
    return found


@contextmanager
def server(command, log):
    """Yields the `HOST:PORT` of each protocol, once the server is ready."""
    with log.open("w") as stderr, subprocess.Popen(command, stderr=stderr) as process:
        try:
            wait_until(lambda: process.poll() is not None or " ready" in log.read_text(), "ready")
            assert process.poll() is None, log.read_text()
            yield dict(re.findall(r"(gRPC|HTTP) on http://(\S+)", log.read_text()))
        finally:
            process.kill()


class Router:
    def __init__(self, addresses):
        self.grpc, self.http = addresses["gRPC"], addresses["HTTP"]
        self.stub = services.RouterServiceStub(grpc.insecure_channel(self.grpc))

    def classify(self, texts, **options):
        return self.stub.Classify(messages.ClassifyRequest(texts=texts, **options))

    def page(self):
        with urllib.request.urlopen(f"http://{self.http}/metrics") as reply:
            return reply.read().decode()

    def metric(self, name, **labels):
        """The sum of the series with these labels."""
        wanted = [f'{key}="{value}"' for key, value in labels.items()]
        series = re.findall(rf"^embgam_{name}{{(.*)}} (\S+)$", self.page(), re.MULTILINE)
        values = [float(value) for has, value in series if set(wanted) <= set(has.split(","))]
        assert values, f"no {name} with {labels}"
        return sum(values)


@contextmanager
def two_processes(emb_gam, bert_fallback, model, dictionary, folder, more_settings=""):
    command = [bert_fallback, "serve", "--model", model, "--listen", "127.0.0.1:0"]
    with server(command, folder / "fallback.log") as fallback:
        config = folder / "router.yaml"
        config.write_text(
            "listen: { grpc: 127.0.0.1:0, http: 127.0.0.1:0 }\n"
            f"dictionary: {dictionary}\n"
            "threshold: 0.9\n"
            f"fallback: {{ endpoints: [http://{fallback['gRPC']}] }}\n{more_settings}"
        )
        with server([emb_gam, "serve", "--config", config], folder / "router.log") as addresses:
            yield Router(addresses)
