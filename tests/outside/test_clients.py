"""Clients that people already have, each held to the answers of our own gRPC service."""

import json
import subprocess
import sys
import urllib.error
import urllib.request

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from huggingface_hub import InferenceClient
from routers import ROOT, messages, two_processes
from tritonclient.utils import InferenceServerException

TEXTS = ["A wonderful, moving and beautiful film.", "It is a café. 🎬", "A dull, awful mess."]
TOO_LONG = "zxqv " * 300  # unknown to the dictionary, so it always reaches the model


@pytest.fixture(scope="module")
def router(emb_gam, bert_fallback, sst2_model, sst2_dictionary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clients")
    with two_processes(emb_gam, bert_fallback, sst2_model, sst2_dictionary, folder) as router:
        yield router


@pytest.fixture(scope="module")
def expected(router):
    response = router.classify(TEXTS, probabilities=True)
    assert {answer.route for answer in response.predictions} == {1, 2}
    return response


@pytest.fixture(scope="module")
def ranked(expected):
    """Each text's labels and scores, best first."""

    def rank(answer):
        pairs = sorted(zip(answer.probabilities, expected.labels, strict=True), reverse=True)
        return [{"label": label, "score": pytest.approx(score, abs=1e-4)} for score, label in pairs]

    return [rank(answer) for answer in expected.predictions]


@pytest.fixture(params=["grpc", "http"])
def triton(request, router):
    module = getattr(tritonclient, request.param)
    with module.InferenceServerClient(getattr(router, request.param)) as client:
        yield module, client


def tensor(module, texts, **options):
    array = np.array(texts, dtype=object)
    return module.InferInput("text", list(array.shape), "BYTES").set_data_from_numpy(
        array, **options
    )


def post(router, path, body):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    try:
        with urllib.request.urlopen(f"http://{router.http}{path}", data) as reply:
            return reply.status, json.load(reply)
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)


def test_tritonclient_finds_the_server_and_its_model(triton):
    module, client = triton
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("default") and client.is_model_ready("default", "1")
    assert not client.is_model_ready("other")
    as_json = {"as_json": True} if module is tritonclient.grpc else {}
    assert client.get_server_metadata(**as_json)["name"] == "emb-gam"
    [text] = client.get_model_metadata("default", **as_json)["inputs"]
    assert (text["name"], text["datatype"]) == ("text", "BYTES")


@pytest.mark.parametrize("texts", [TEXTS, [[text] for text in TEXTS]])
def test_tritonclient_gets_every_output(triton, expected, texts):
    module, client = triton
    result = client.infer("default", [tensor(module, texts)], request_id="seven")
    answers = expected.predictions
    assert [label.decode() for label in result.as_numpy("label")] == [a.label for a in answers]
    assert list(result.as_numpy("route")) == [b"dictionary", b"fallback", b"dictionary"]
    assert list(result.as_numpy("receipt")) == [answer.receipt for answer in answers]
    assert not result.as_numpy("truncated").any()
    for name in ["confidence", "probabilities"]:
        values = np.array([getattr(answer, name) for answer in answers])
        assert result.as_numpy(name) == pytest.approx(values, abs=1e-4)
    reply = result.get_response()
    assert (reply["id"] if isinstance(reply, dict) else reply.id) == "seven"


def test_tritonclient_chooses_outputs_and_a_threshold(triton):
    module, client = triton
    # Over gRPC, tritonclient cannot send a float.
    number = "1.0" if module is tritonclient.grpc else 1.0
    wanted, strict = [module.InferRequestedOutput("route")], {"min_threshold": number}
    result = client.infer("default", [tensor(module, TEXTS)], outputs=wanted, parameters=strict)
    assert list(result.as_numpy("route")) == [b"fallback"] * 3
    assert result.as_numpy("label") is None


def test_tritonclient_speaks_plain_json_too(router, expected):
    module = tritonclient.http
    wanted = [module.InferRequestedOutput(name, binary_data=False) for name in ["label", "receipt"]]
    with module.InferenceServerClient(router.http) as client:
        result = client.infer("default", [tensor(module, TEXTS, binary_data=False)], outputs=wanted)
    assert list(result.as_numpy("label")) == [answer.label for answer in expected.predictions]
    assert list(result.as_numpy("receipt")) == [answer.receipt for answer in expected.predictions]


def test_tritonclient_shows_why_a_request_was_refused(triton):
    module, client = triton
    numbers = module.InferInput("text", [1], "INT32").set_data_from_numpy(np.zeros(1, np.int32))
    for model, inputs, cause in [
        ("other", [tensor(module, TEXTS)], "classifiers: default"),
        ("default", [tensor(module, [b"\xff"])], "not UTF-8"),
        ("default", [tensor(module, ["a"] * 2049)], "limits.max_texts is 2048"),
        ("default", [tensor(module, TEXTS)] * 2, "one input"),
        ("default", [numbers], "must be BYTES"),
    ]:
        with pytest.raises(InferenceServerException, match=cause):
            client.infer(model, inputs)


def test_predict_has_the_shapes_of_text_embeddings_inference(router, ranked, sst2_model):
    assert post(router, "/predict", {"inputs": TEXTS[0]}) == (200, ranked[0])
    assert post(router, "/predict", {"inputs": [TEXTS[1]]}) == (200, ranked[1])
    assert post(router, "/predict", {"inputs": [[text] for text in TEXTS]}) == (200, ranked)

    _, rows = post(router, "/predict", {"inputs": [[t] for t in TEXTS], "raw_scores": True})
    for [best, other], scores in zip(rows, ranked, strict=True):
        assert 1 / (1 + np.exp(other["score"] - best["score"])) == scores[0]["score"]
    with urllib.request.urlopen(f"http://{router.http}/info") as reply:
        info = json.load(reply)
    assert (info["model_id"], info["max_input_length"]) == (sst2_model, 512)
    assert info["model_type"]["classifier"]["id2label"] == {"0": "NEGATIVE", "1": "POSITIVE"}


@pytest.mark.parametrize(
    ("body", "status", "kind"),
    [
        ({"inputs": ""}, 400, "Empty"),
        ({"inputs": []}, 422, "Validation"),
        ({"inputs": ["a", "pair"]}, 422, "Validation"),
        ({"inputs": 7}, 422, "Validation"),
        ({"inputs": TOO_LONG, "truncate": False}, 422, "Validation"),
        (b"{", 422, "Validation"),
    ],
)
def test_predict_has_its_errors_too(router, body, status, kind):
    got, reply = post(router, "/predict", body)
    assert (got, reply["error_type"]) == (status, kind)


@pytest.mark.parametrize("path", ["", "/models/default"])
def test_the_hub_client_classifies(router, ranked, path):
    client = InferenceClient(model=f"http://{router.http}{path}", token="unused")
    for text, scores in zip(TEXTS, ranked, strict=True):
        got = client.text_classification(text)
        assert [{"label": one.label, "score": one.score} for one in got] == scores
    assert [one.label for one in client.text_classification(TEXTS[2], top_k=1)] == ["NEGATIVE"]


def test_pythons_grpc_streams(router, expected):
    batches = (messages.ClassifyStreamRequest(texts=[text]) for text in TEXTS)
    answers = [reply.predictions[0].receipt for reply in router.stub.ClassifyStream(batches)]
    assert answers == [answer.receipt for answer in expected.predictions]


@pytest.mark.parametrize(
    ("example", "output"),
    [
        ("classify.py", ["POSITIVE", "ROUTE_DICTIONARY", "ROUTE_FALLBACK", "correct: 1"]),
        ("triton_client.py", ["POSITIVE dictionary", "fallback"]),
        ("hub_client.py", ["POSITIVE", "NEGATIVE"]),
        ("grpcurl.sh", ['"SERVING"', '"label": "POSITIVE"', '"ngram": "wonderful"']),
    ],
)
def test_the_examples_run(router, example, output):
    address = f"http://{router.http}" if example == "hub_client.py" else router.grpc
    python = [sys.executable] if example.endswith(".py") else []
    printed = subprocess.check_output([*python, ROOT / "examples" / example, address], text=True)
    assert all(part in printed for part in output), printed


def test_buf_accepts_our_protos():
    subprocess.run(["buf", "lint"], cwd=ROOT / "proto", check=True)
