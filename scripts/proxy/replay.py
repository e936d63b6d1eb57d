"""An endpoint that gives recorded labels in each API's shapes, and a proxy in front of it."""

import json
import re
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]
# A whole reply, and the events that stream it.
Shapes = tuple[Json, list[Json]]


class Replay(ThreadingHTTPServer):
    """The text is the last message, or what that has between `<text>` and `</text>`."""

    def __init__(self, labels: dict[str, str]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.labels, self.calls = labels, 0
        self.origin = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Replay

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.calls += 1
        turns = request.get("messages") or request["input"]
        last = turns if isinstance(turns, str) else turns[-1]["content"]
        last = last if isinstance(last, str) else last[0]["text"]
        said = self.server.labels[last.split("<text>")[-1].split("</text>")[0]]
        if {"tools", "response_format", "text", "output_config"} & set(request):
            said = json.dumps({"label": said})
        tool = next((it.get("function", it)["name"] for it in request.get("tools", [])), None)
        write = {"completions": chat, "responses": responses, "messages": messages}
        whole, events = write[self.path.split("?")[0].split("/")[-1]](said, tool)
        lines = (f"event: {it['type']}\n" if "type" in it else "" for it in events)
        stream = "".join(
            f"{name}data: {json.dumps(it)}\n\n" for name, it in zip(lines, events, strict=True)
        )
        body = (stream if request.get("stream") else json.dumps(whole)).encode()
        self.send_response(200)
        kind = "text/event-stream" if request.get("stream") else "application/json"
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def chat(said: str, tool: str | None) -> Shapes:
    def message(piece: str) -> Json:
        call = {
            "index": 0,
            "id": "c",
            "type": "function",
            "function": {"name": tool, "arguments": piece},
        }
        return {"role": "assistant"} | ({"tool_calls": [call]} if tool else {"content": piece})

    def envelope(kind: str, choice: Json) -> Json:
        return {
            "id": "r",
            "object": kind,
            "created": 1,
            "model": "m",
            "choices": [{"index": 0} | choice],
        }

    whole = envelope("chat.completion", {"message": message(said), "finish_reason": "stop"})
    pieces: list[Json] = [{"delta": message(said)}, {"delta": {}, "finish_reason": "stop"}]
    usage = {"prompt_tokens": 90, "completion_tokens": 9, "total_tokens": 99}
    return whole | {"usage": usage}, [envelope("chat.completion.chunk", it) for it in pieces]


def responses(said: str, tool: str | None) -> Shapes:
    text = {"type": "output_text", "text": said, "annotations": []}
    message: Json = {"type": "message", "role": "assistant", "content": [text]}
    call: Json = {"type": "function_call", "call_id": "c", "name": tool, "arguments": said}
    item = (call if tool else message) | {"id": "i", "status": "completed"}
    whole = {"id": "r", "object": "response", "model": "m", "status": "completed", "output": [item]}
    return whole, [
        {"type": "response.created", "response": whole | {"status": "in_progress", "output": []}},
        {"type": "response.completed", "response": whole},
    ]


def messages(said: str, tool: str | None) -> Shapes:
    block: Json = {"type": "text", "text": said}
    empty, delta = block | {"text": ""}, {"type": "text_delta", "text": said}
    if tool:
        block = {"type": "tool_use", "id": "c", "name": tool, "input": json.loads(said)}
        empty, delta = block | {"input": {}}, {"type": "input_json_delta", "partial_json": said}
    usage = {"input_tokens": 90, "output_tokens": 9}
    begun = {"id": "r", "type": "message", "role": "assistant", "model": "m", "usage": usage}
    end = {"stop_reason": "tool_use" if tool else "end_turn", "stop_sequence": None}
    return begun | end | {"content": [block]}, [
        {"type": "message_start", "message": begun | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": end, "usage": usage},
        {"type": "message_stop"},
    ]


@contextmanager
def proxy(emb_gam: Path, url: str, folder: Path, settings: str = "") -> Iterator[str]:
    """Yields its origin. Its log is `folder/log`."""
    config, log = folder / "router.yaml", folder / "log"
    config.write_text("listen: { grpc: '127.0.0.1:0', http: '127.0.0.1:0' }\n" + settings)
    serve: list[str | Path] = [emb_gam, "serve", "--llm", url, "--config", config]
    with log.open("w") as stderr, subprocess.Popen(serve, stderr=stderr) as process:
        try:
            while " ready" not in log.read_text():
                if process.poll() is not None:
                    raise SystemExit(log.read_text())
                time.sleep(0.05)
            yield re.findall(r"HTTP on (\S+)", log.read_text())[0]
        finally:
            process.kill()


def recorded(*files: Path) -> list[tuple[str, str]]:
    """Each text with its label or, where the LLM gave none, with what it said."""
    rows = (json.loads(line) for file in files for line in file.read_bytes().splitlines())
    return [(row["text"], row["label"] or row["reply"]) for row in rows]
