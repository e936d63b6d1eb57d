"""What is fetched of a model, and which commit, against a stand-in for Hugging Face."""

import hashlib
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from conftest import ROOT

OLD, NEW = "a" * 40, "b" * 40
MODEL = "someone/classifier"


def files_of(folder):
    folder = ROOT / "tests/fixtures/checkpoints" / folder
    return {path.name: path.read_bytes() for path in folder.iterdir()}


class Files(BaseHTTPRequestHandler):
    def do_HEAD(self):
        revision, name = self.path.removeprefix(f"/{MODEL}/resolve/").split("/", 1)
        commit = self.server.main if revision == "main" else revision
        content = self.server.commits.get(commit, {}).get(name)
        self.server.tokens.add(self.headers["Authorization"])
        status = 404 if content is None else 200
        if self.command == "GET":
            self.server.fetched.append(name)
            if name in self.server.failing:
                status, content = 403, b"<html>Forbidden</html>"
        if self.server.refusals:
            status, content = self.server.refusals.pop(), b""
        elif self.server.store and name.endswith(".safetensors"):
            return self.send_to_the_store(commit, content)
        self.send_response(status)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("Content-Length", str(len(content or b"")))
        if content is None:
            self.send_header("X-Error-Code", "EntryNotFound")
        else:
            self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
        self.end_headers()
        return content or b""

    def send_to_the_store(self, commit: str, content: bytes) -> bytes:
        """As the Hub does with a large file."""
        self.send_response(302)
        self.send_header("Location", f"http://127.0.0.1:{self.server.store.server_port}{self.path}")
        self.send_header("X-Repo-Commit", commit)
        self.send_header("X-Linked-ETag", f'"{hashlib.sha256(content).hexdigest()}"')
        self.send_header("X-Linked-Size", str(len(content)))
        self.send_header("Content-Length", "0")
        self.end_headers()
        return b""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


def serve_files():
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        server.main, server.commits, server.store, server.refusals = OLD, {}, None, []
        server.fetched, server.failing, server.tokens = [], [], set()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def hub():
    yield from serve_files()


@pytest.fixture
def store():
    yield from serve_files()


@pytest.fixture
def run(emb_gam, hub, tmp_path):
    def run(*arguments, fails=False, token="made-up"):
        own = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_TOKEN": token,
        }
        done = subprocess.run(
            [emb_gam, *arguments],
            cwd=tmp_path,
            env=os.environ | own,
            text=True,
            capture_output=True,
        )
        assert (done.returncode != 0) == fails, done.stderr
        return done.stderr if fails else done.stdout

    return run


@pytest.fixture
def classify(run):
    def answer(model, *flags, **options):
        flags = ["--model", model, "--precision", "fp32", "--json", *flags]
        return run("classify", *flags, "Not bad", **options)

    return answer


@pytest.mark.parametrize("name", ["electra", "one-logit", "camembert", "deberta-v3"])
def test_each_form_is_fetched_and_then_needs_no_hub(name, hub, classify):
    hub.commits[OLD] = files_of(name) | {"onnx/model.onnx": b"stale", "model.onnx": b"stale"}
    expected = classify(ROOT / "tests/fixtures/checkpoints" / name)
    assert classify(MODEL, token="made-up\n") == expected
    assert sorted(hub.fetched) == sorted(files_of(name))
    assert hub.tokens == {"Bearer made-up"}
    hub.tokens.clear()
    assert classify(MODEL) == expected and not hub.tokens


def test_a_published_graph_serves_where_there_are_no_weights(hub, classify, shared):
    folder = shared / "faults/own-onnx-514/model"
    hub.commits[OLD] = files = files_of(folder)
    files["onnx/model.onnx"] = files.pop("model.onnx")
    assert classify(MODEL) == classify(folder)


@pytest.mark.parametrize(
    "settings, cause",
    [
        ({"model_type": "t5"}, "t5"),
        ({"id2label": {"0": "contradiction", "1": "neutral", "2": "entailment"}}, "sentence pairs"),
        ({"problem_type": "regression"}, "regression"),
        ({"tokenizer_class": "BertweetTokenizer"}, "BertweetTokenizer"),
    ],
)
def test_a_refusal_comes_before_the_weights(settings, cause, hub, classify):
    hub.commits[OLD] = files = files_of("mpnet")
    files["config.json"] = json.dumps(json.loads(files["config.json"]) | settings).encode()
    assert cause in classify(MODEL, fails=True)
    assert hub.fetched == ["config.json"]


def test_an_error_page_is_not_kept_as_the_weights(hub, classify):
    hub.commits[OLD], hub.failing = files_of("mpnet"), ["model.safetensors"]
    assert "did not give its model.safetensors" in classify(MODEL, fails=True)
    hub.failing.clear()
    assert classify(MODEL) == classify(ROOT / "tests/fixtures/checkpoints/mpnet")


def test_a_busy_hub_is_asked_again_and_its_store_gets_no_token(hub, store, classify, tmp_path):
    hub.commits[OLD], hub.store, hub.refusals = files_of("mpnet"), store, [429, 503]
    store.commits[OLD] = {"model.safetensors": b"<html>Sign in to this network</html>"}
    assert "36 bytes came" in classify(MODEL, fails=True)
    store.commits = hub.commits
    assert classify(MODEL) == classify(ROOT / "tests/fixtures/checkpoints/mpnet")
    assert (store.tokens, hub.tokens, hub.refusals) == ({None}, {"Bearer made-up"}, [])
    weights = hub.commits[OLD]["model.safetensors"]
    link = tmp_path / f"cache/models--someone--classifier/snapshots/{OLD}/model.safetensors"
    assert str(link.readlink()) == f"../../blobs/{hashlib.sha256(weights).hexdigest()}"


def test_learn_pins_the_commit_and_the_pin_outlasts_an_update(hub, run, classify, shared, tmp_path):
    hub.commits = {OLD: files_of("mpnet"), NEW: files_of("electra")}
    data = shared / "data/sst2/validation.tsv"
    run("learn", "--data", data, "--model", MODEL, "--config", "router.yaml", "--no-student")
    settings = yaml.safe_load((tmp_path / "router.yaml").read_text())
    assert settings["fallback"]["revision"] == OLD
    never_sure = {"threshold": 1, "require_certificate": False}
    (tmp_path / "router.yaml").write_text(json.dumps(settings | never_sure))
    served = ["classify", "--config", "router.yaml", "--json", "Not bad"]
    before, old = run(*served), classify(MODEL)
    assert '"fallback"' in before

    # As a download from Python does.
    hub.main = NEW
    new = classify(MODEL, "--revision", NEW)
    (tmp_path / "cache/models--someone--classifier/refs/main").write_text(NEW)
    assert classify(MODEL) == new != old
    assert classify(MODEL, "--revision", OLD) == old
    assert run(*served) == before
    assert "c" * 40 in classify(MODEL, "--revision", "c" * 40, fails=True)
