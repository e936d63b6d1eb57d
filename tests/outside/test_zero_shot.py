"""An NLI model with label names, against transformers' zero-shot pipeline."""

import json
import subprocess

import numpy as np
import pytest
import transformers

from scripts.families import tiny
from scripts.families.tiny import DEBERTA_V3, MODERNBERT, Tiny

MINILM = "cross-encoder/nli-MiniLM2-L6-H768"
THREE = {"id2label": {0: "contradiction", 1: "neutral", 2: "ENTAILMENT"}}
TWO = {"id2label": {0: "entailment", 1: "not_entailment"}}
BART = {
    "decoder_layers": 3,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 24,
    "decoder_ffn_dim": 20,
    "pad_token_id": 1,
    "eos_token_id": 2,
}
CHECKPOINTS = {
    "bert": Tiny("bert", "words", THREE),
    "roberta": Tiny("roberta", "bytes", TWO | {"type_vocab_size": 1}),
    "xlm-roberta": Tiny("xlm-roberta", "pieces", THREE),
    "mpnet": Tiny("mpnet", "words", THREE),
    "deberta": Tiny("deberta-v2", "pieces", DEBERTA_V3 | TWO | {"type_vocab_size": 2}),
    "modernbert": Tiny("modernbert", "whole", MODERNBERT | TWO),
    "bart": Tiny("bart", "bytes", BART | THREE),
}
TEXTS = [text for text in tiny.ODD_TEXTS if text and "\0" not in text]
NEWS = {
    "The striker scored twice in the cup final.": "sports",
    "Shares fell after the bank cut its profit forecast.": "business",
    "Astronomers have found a planet with two suns.": "science",
}


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    root = tmp_path_factory.mktemp("nli")

    def find(name):
        folder = root / name
        if not folder.exists():
            tiny.write(CHECKPOINTS[name], folder)
            config = json.loads((folder / "config.json").read_text())
            config["label2id"] = {label: int(at) for at, label in config["id2label"].items()}
            (folder / "config.json").write_text(json.dumps(config))
            padding = {"pad_token": "[PAD]"} if name == "modernbert" else {}
            settings = {"model_max_length": 64} | padding
            (folder / "tokenizer_config.json").write_text(json.dumps(settings))
        return folder

    return find


@pytest.fixture
def classify(emb_gam, tmp_path):
    def run(texts, *flags, fails=False):
        command = [emb_gam, "classify", "--json", *flags, "--", *texts]
        done = subprocess.run(command, cwd=tmp_path, text=True, capture_output=True)
        assert bool(done.returncode) == fails, done.stderr
        return done.stderr if fails else [json.loads(line) for line in done.stdout.splitlines()]

    return run


def assert_as_pipeline(answers, model, texts, labels, tolerance=1e-4, **settings):
    pipeline = transformers.pipeline("zero-shot-classification", str(model), dtype="float32")
    for answer, expected in zip(answers, pipeline(texts, labels, **settings), strict=True):
        got = [answer["probabilities"][label] for label in expected["labels"]]
        np.testing.assert_allclose(got, expected["scores"], rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_each_family_gives_the_pipelines_answers(name, checkpoint, classify):
    model, labels = checkpoint(name), ["film", "a long story", "Bad"]
    flags = ["--model", model, "--labels", "film, a long story,Bad"]
    answers = classify(TEXTS, *flags, "--precision", "fp32")
    assert_as_pipeline(answers, model, TEXTS, labels)
    assert answers[-1]["truncated"]
    rounded = classify(TEXTS, *flags)
    assert_as_pipeline(rounded, model, TEXTS, labels, tolerance=0.05)
    assert classify(TEXTS[:1], *flags) == rounded[:1]


@pytest.mark.parametrize("name", ["bert", "roberta"])
def test_a_lone_label_competes_with_its_contradiction(name, checkpoint, classify):
    model = checkpoint(name)
    answers = classify(TEXTS, "--model", model, "--labels", "film", "--precision", "fp32")
    assert list(answers[0]["probabilities"]) == ["not_film", "film"]
    assert_as_pipeline(answers, model, TEXTS, ["film"])


@pytest.mark.parametrize("name", ["bert", "bart"])
def test_an_export_takes_any_labels(name, checkpoint, classify, bert_fallback, tmp_path):
    model, labels = checkpoint(name), [f"word {'a ' * count}b" for count in range(20)]
    flags = ["--model", model, "--labels", "x", "--precision", "fp32", "--out", tmp_path / "onnx"]
    subprocess.run([bert_fallback, "export", *flags], check=True)
    answers = classify(TEXTS, "--model", "onnx", "--labels", ",".join(labels))
    assert_as_pipeline(answers, model, TEXTS, labels)


def test_a_real_model_is_configured_in_yaml(classify, tmp_path):
    texts, labels, sentence = list(NEWS), ["business", "science", "sports"], "It is about {}."
    fallback = {"model": MINILM, "labels": labels, "hypothesis": sentence}
    (tmp_path / "router.yaml").write_text(json.dumps({"fallback": fallback}))
    answers = classify(texts, "--config", "router.yaml", "--precision", "fp32")
    assert_as_pipeline(answers, MINILM, texts, labels, hypothesis_template=sentence)
    answers = classify(texts, "--config", "router.yaml", "--precision", "int8", "--explain")
    assert [answer["label"] for answer in answers] == list(NEWS.values())


def test_learn_writes_the_labels_and_certifies_for_them(checkpoint, classify, emb_gam, tmp_path):
    texts = [f"{one} {other}" for one in tiny.ENGLISH[:20] for other in tiny.ENGLISH[:20]]
    (tmp_path / "texts.txt").write_text("\n".join(texts))
    model, config = checkpoint("bert"), tmp_path / "router.yaml"
    flags = ["--model", model, "--labels", "film,food", "--hypothesis", "It is {}."]
    more = ["--embedder", model, "--no-student", "--max-disagreement", "0.2", "--format", "lines"]
    command = [emb_gam, "learn", "--data", "texts.txt", "--config", config, *flags, *more]
    subprocess.run(command, cwd=tmp_path, check=True)
    by_teacher = classify(texts[:5], "--config", config, "--threshold", "1")
    assert by_teacher == classify(texts[:5], *flags)
    config.write_text(config.read_text().replace("It is {}.", "It was {}."))
    assert "certif" in classify(texts[:5], "--config", config, fails=True)


def test_a_wrong_setting_is_refused_by_name(checkpoint, classify, tmp_path):
    nli, plain = ["--model", checkpoint("bert")], ["--model", tiny.FIXTURES / "electra"]
    for flags, cause in [
        (nli, "--labels"),
        ([*plain, "--labels", "a,b"], "only an NLI model"),
        ([*nli, "--labels", "a,A"], "twice"),
        ([*nli, "--labels", "a,,b"], "empty"),
        ([*nli, "--labels", "a,b", "--hypothesis", "It is."], "{}"),
        ([*nli, "--labels", "a,b", "--hypothesis", "so " * 80 + "{}"], "no room"),
    ]:
        assert cause in classify(["a"], *flags, fails=True)
    (tmp_path / "router.yaml").write_text("fallback: {endpoints: ['127.0.0.1:1'], labels: [a, b]}")
    assert "NLI" in classify(["a"], "--config", "router.yaml", fails=True)
