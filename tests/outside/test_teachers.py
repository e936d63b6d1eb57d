"""Other people's servers as teachers, and the `openai` package as the client."""

import json
import socket
import subprocess
import sys
import threading
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Literal

import openai
import pydantic
import pytest
from as_gguf import save_as_gguf
from conftest import ROOT, existing
from openai.types.chat import ChatCompletionMessageParam
from routers import Router, messages, server, wait_until

import embgam
from scripts.proxy.replay import proxy

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Is the review positive or negative? Reply with one word."
SURE, UNSURE = "a wonderful , moving and beautiful film", "zzqx"


@contextmanager
def outside_server(command, ready_path, log):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"

    def answers():
        assert process.poll() is None, log.read_text()
        try:
            return urllib.request.urlopen(url + ready_path).status == 200
        except OSError:
            return False

    with (
        log.open("w") as out,
        subprocess.Popen([*command, str(port)], stdout=out, stderr=out) as process,
    ):
        try:
            wait_until(answers, f"{command[0]} answers")
            yield url
        finally:
            process.kill()


@contextmanager
def router_for(emb_gam, dictionary, fallback, folder):
    settings = {"dictionary": str(dictionary), "threshold": 0.9, "fallback": fallback}
    settings |= {"listen": {"grpc": "127.0.0.1:0", "http": "127.0.0.1:0"}, "audit": {"share": 0}}
    (folder / "router.yaml").write_text(json.dumps(settings))
    subprocess.run([emb_gam, "check", "--config", folder / "router.yaml", "--connect"], check=True)
    with server(
        [emb_gam, "serve", "--config", folder / "router.yaml"], folder / "log"
    ) as addresses:
        yield Router(addresses)


@pytest.mark.parametrize("model", ["scores", "names"])
def test_kserves_own_server_is_a_teacher(model, emb_gam, sst2_dictionary, tmp_path):
    python = existing(Path(sys.prefix).parent / "kserve/bin/python")
    command = [python, ROOT / "tests/outside/kserve_server.py"]
    with outside_server(command, f"/v2/models/{model}/ready", tmp_path / "kserve.log") as url:
        fallback = {"kserve": {"url": url, "model": model, "labels": ["negative", "positive"]}}
        with router_for(emb_gam, sst2_dictionary, fallback, tmp_path) as router:
            answers = router.classify(["no é", "yes", SURE] * 20, min_threshold=1).predictions
    assert [answer.label for answer in answers] == ["NEGATIVE", "POSITIVE", "NEGATIVE"] * 20
    assert {answer.route for answer in answers} == {messages.ROUTE_FALLBACK}
    assert answers[1].confidence == pytest.approx(0.8 if model == "scores" else 1)


class Review(pydantic.BaseModel):
    sentiment: Literal["negative", "positive"]


def check_proxy_before_llama_cpp(emb_gam, url, folder):
    """Its replies under a schema, whole and streamed, become one task's classes."""
    folder.mkdir()
    with proxy(emb_gam, f"{url}/v1", folder) as origin:
        chat = openai.OpenAI(base_url=f"{origin}/v1", api_key="unused").chat.completions
        for number in range(200):
            text = f"{number} " + ["It was awful. Negative.", "It was great."][number // 2 % 2]
            said = [{"role": "system", "content": PROMPT}, {"role": "user", "content": text}]
            asked = {"model": "m", "messages": said, "response_format": Review, "temperature": 0}
            if number % 2:
                assert chat.parse(**asked).choices[0].message.parsed
            else:
                with chat.stream(**asked) as stream:
                    assert stream.get_final_completion().choices[0].message.parsed
            if "found a classification task" in (folder / "log").read_text():
                break
    (task,) = (json.loads(it.read_text())["task"] for it in folder.glob("router-task-*.json"))
    assert sorted(task["classes"]["labels"]) == ["negative", "positive"]


def test_llama_cpp_keeps_to_the_labels_and_says_how_sure_it_is(emb_gam, sst2_dictionary, tmp_path):
    (tmp_path / "prompt.txt").write_text(PROMPT)
    save_as_gguf(CHAT_MODEL, tmp_path / "chat.gguf")
    serve = ["llama-server", "--model", tmp_path / "chat.gguf", "--ctx-size", "2048", "--offline"]
    serve += ["--threads", "1", "--host", "127.0.0.1", "--port"]
    with outside_server(serve, "/health", tmp_path / "llm.log") as url:
        llm = {"url": f"{url}/v1", "model": CHAT_MODEL, "labels": ["negative", "positive"]}
        fallback = {"llm": llm | {"prompt_file": "prompt.txt"}}
        with router_for(emb_gam, sst2_dictionary, fallback, tmp_path) as router:
            # Left to itself, this model answers each with a sentence.
            texts = ["It was awful. Negative.", "it is ok"]
            clear, mild = (
                router.classify([text], min_threshold=1).predictions[0] for text in texts
            )
        check_proxy_before_llama_cpp(emb_gam, url, tmp_path / "proxy")
    assert (clear.route, mild.route) == (messages.ROUTE_FALLBACK,) * 2
    assert (clear.label, mild.label) == ("NEGATIVE", "POSITIVE")
    assert 0.5 < mild.confidence < 0.95 < clear.confidence


def test_the_openai_client_cannot_tell_the_router_from_the_llm(emb_gam, sst2_dictionary, tmp_path):
    (tmp_path / "prompt.txt").write_text(PROMPT)
    serve = [Path(sys.prefix) / "bin/transformers", "serve", CHAT_MODEL, "--host", "127.0.0.1"]
    with outside_server([*serve, "--port"], "/health", tmp_path / "llm.log") as url:
        llm = {"url": f"{url}/v1", "model": CHAT_MODEL, "labels": ["negative", "positive"]}
        fallback = {"llm": llm | {"prompt_file": "prompt.txt"}}
        with router_for(emb_gam, sst2_dictionary, fallback, tmp_path) as router:

            def ask(base, text, **more):
                chat = openai.OpenAI(base_url=f"{base}/v1", api_key="unused").chat.completions
                said = [{"role": "system", "content": PROMPT}, {"role": "user", "content": text}]
                raw = chat.with_raw_response.create(
                    model=CHAT_MODEL, messages=said, temperature=0, max_tokens=6, **more
                )
                if more:
                    parts = [one.choices[0].delta.content for one in raw.parse() if one.choices]
                    return raw.headers.get("x-embgam-route"), "".join(filter(None, parts))
                return raw.headers.get("x-embgam-route"), raw.parse().choices[0].message.content

            for more in [{}, {"stream": True}]:
                ours = f"http://{router.http}"
                assert ask(ours, UNSURE, **more) == ("fallback", ask(url, UNSURE, **more)[1])

            router.classify(["It was awful. Negative."], min_threshold=1)
            assert router.metric("teacher_replies_total") == 3
            assert router.metric("teacher_tokens_total", kind="input") > 0


class StandIn(BaseHTTPRequestHandler):
    """An LLM that answers in JSON, and fails on one text."""

    def reply(self, status: int, body: object) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self) -> None:
        self.reply(200, {"data": []})

    def do_POST(self) -> None:
        is_refused = b"zzrefused" in self.rfile.read(int(self.headers["content-length"]))
        message = {"role": "assistant", "content": '{"mood": "positive"}'}
        self.reply(403 if is_refused else 200, {"choices": [{"message": message}]})


@pytest.fixture
def stood_in(emb_gam: Path, tmp_path: Path) -> Iterator[Router]:
    (tmp_path / "prompt.txt").write_text(PROMPT)
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as stand_in:
        threading.Thread(target=stand_in.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{stand_in.server_port}/v1"
        llm = {"url": url, "model": "m", "labels": ["negative", "positive"]}
        fallback = {"llm": llm | {"prompt_file": "prompt.txt"}}
        dictionary = ROOT / "tests/fixtures/879886e/reviews.egam"
        with router_for(emb_gam, dictionary, fallback, tmp_path) as router:
            yield router
        stand_in.shutdown()


def test_the_openai_client_gets_cheap_answers_in_the_llms_own_form(stood_in: Router) -> None:
    chat = openai.OpenAI(base_url=f"http://{stood_in.http}/v1", api_key="unused").chat.completions
    said: list[ChatCompletionMessageParam] = [
        {"role": "system", "content": PROMPT},
        {"role": "user", "content": "great, great, great"},
    ]
    theirs = chat.create(model="m", messages=said).choices[0].message.content
    wait_until(lambda: stood_in.metric("texts_total") == 1, "the reply is counted")
    assert chat.create(model="m", messages=said).choices[0].message.content == theirs
    chunks = chat.create(model="m", messages=said, stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == theirs
    assert stood_in.metric("texts_total", route="dictionary") == 2


@pytest.mark.filterwarnings("ignore:the cascade is not certified")
def test_an_unanswered_text_has_no_label_in_python(stood_in: Router, tmp_path: Path) -> None:
    for classifier in [embgam.Client(stood_in.grpc), embgam.Cascade.load(tmp_path / "router.yaml")]:
        refused, answered = classifier.classify(["zzrefused", UNSURE])
        assert (refused.label, refused.confidence, refused.route) == (None, None, "unanswered")
        assert answered.route == "fallback"
