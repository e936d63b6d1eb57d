"""A router for synthetic support tickets, in front of a mock LLM whose answers are known."""

import json
import random
import socket
import subprocess
import threading
import urllib.request
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from routers import ROOT, Router, server

# The last two words of each topic are Spanish.
TOPICS = {
    "billing": ["invoice", "payment", "receipt", "charge", "factura", "cuota"],
    "delivery": ["parcel", "courier", "shipment", "package", "entrega", "caja"],
    "login": ["password", "username", "account", "passcode", "clave", "cuenta"],
}
# A ticket takes one phrase from each row.
ENGLISH = [
    ["Hello,", "Good morning,", "Sorry, but", "Once again", "Since Monday", "I think", "Help,"],
    ["my", "our", "the", "this", "that", "the last", "the new", "the old"],
    [word for words in TOPICS.values() for word in words[:-2]],
    ["is wrong.", "has gone missing.", "makes no sense.", "is a mess.", "is late."],
    ["Thanks.", "Please call.", "What now?", "It is urgent.", "No hurry.", "Can you check?"],
]
SPANISH = [
    ["Hola", "Buenas tardes", "Otra vez", "Desde ayer", "Creo que", "Parece que", "Hoy"],
    ["mi", "nuestra", "la", "esta", "esa", "la nueva", "la otra", "la primera"],
    [word for words in TOPICS.values() for word in words[-2:]],
    ["falla", "ha desaparecido", "sigue mal", "es un desastre", "llega tarde"],
    ["gracias", "saludos", "es urgente", "sin prisa", "espero respuesta", "hasta pronto"],
]
# A tiny checkpoint, so that learning takes a moment.
EMBEDDER = ROOT / "tests/fixtures/checkpoints/mpnet"


def tickets(count, seed, language=ENGLISH):
    pick = random.Random(seed).choice
    return [" ".join(map(pick, language)) for _ in range(count)]


def true_label(text):
    return next((it for it in TOPICS if any(word in text for word in TOPICS[it])), "login")


class LlmServer(ThreadingHTTPServer):
    """It answers by `label`, and fails while that is None."""

    request_queue_size = 64
    label = staticmethod(true_label)


class LlmHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.server.label is None:
            return self.send_error(503)
        message = {"content": self.server.label(request["messages"][-1]["content"])}
        usage = {"prompt_tokens": 400, "completion_tokens": 3}
        self.reply({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})

    def do_GET(self):
        self.reply({"data": []}) if self.server.label else self.send_error(503)

    def reply(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def mock_llm():
    with LlmServer(("127.0.0.1", 0), LlmHandler) as llm:
        threading.Thread(target=llm.serve_forever, args=[0.05], daemon=True).start()
        yield llm
        llm.shutdown()


class Desk(ExitStack):
    """A YAML's folder, and the router that serves it. `close` stops the router."""

    def __init__(self, emb_gam, folder, llm):
        super().__init__()
        self.emb_gam, self.folder, self.llm = emb_gam, folder, llm
        self.config = folder / "router.yaml"
        # An open page must find the router again after a restart.
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        self.url = f"http://{self.address}"

    def teacher(self, labels=tuple(TOPICS)):
        url, prices = f"http://127.0.0.1:{self.llm.server_port}/v1", {"input": 2, "output": 10}
        return {"llm": {"url": url, "model": "mock", "labels": labels, "prices": prices}}

    def configure(self, **keys):
        keys["listen"] = {"grpc": "127.0.0.1:0", "http": self.address}
        self.config.write_text("".join(f"{key}: {json.dumps(it)}\n" for key, it in keys.items()))

    def learn(self, count=1200, seed=1):
        rows = ({"text": text, "label": true_label(text)} for text in tickets(count, seed))
        (self.folder / "log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        flags = "--config router.yaml --data log.jsonl --logged-labels --no-student --cache-dir c"
        command = [self.emb_gam, "learn", *flags.split(), "--embedder", EMBEDDER]
        subprocess.run(command, cwd=self.folder, check=True)

    def start(self):
        command = [self.emb_gam, "serve", "--config", self.config]
        self.router = Router(self.enter_context(server(command, self.folder / "router.log")))

    def status(self):
        with urllib.request.urlopen(f"{self.url}/status") as reply:
            return json.load(reply)["classifiers"]["default"]

    @property
    def operator_token(self):
        return (self.folder / "router.operator-token").read_text().strip()
