"""The graphs built in Rust against transformers, PyTorch and Python's ONNX Runtime."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tokenizers
import torch
import transformers
from conftest import existing

TINY = ["tiny-bert", "tiny-distilbert", "tiny-roberta", "tiny-xlm-roberta"]
ODD_TEXTS = 16  # at the end of each reference file
DETAILED = 8  # at its start
FLOAT_HEAD = 1e-6  # int8 layers give the same bits everywhere; the head after them does not


@pytest.fixture
def reference(shared, sst2_model):
    def load(name):
        lines = (shared / f"reference/{name}.jsonl").read_text(encoding="utf-8").splitlines()
        model = sst2_model if name == "sst2" else shared / "reference" / name
        return model, [json.loads(line) for line in lines]

    return load


def json_lines(command, rows, **environment):
    texts = "".join(json.dumps({"text": row["text"]}) + "\n" for row in rows)
    done = subprocess.run(
        command, input=texts, text=True, stdout=subprocess.PIPE, env=os.environ | environment
    )
    assert done.returncode == 0
    return [json.loads(line) for line in done.stdout.splitlines()]


def probabilities(rows):
    return np.array([list(row["probabilities"].values()) for row in rows])


@pytest.fixture
def classify(emb_gam):
    def run(model, rows, precision, under=(), **environment):
        flags = ["--precision", precision, "--format", "jsonl", "--json"]
        command = [*under, emb_gam, "classify", "--model", model, *flags]
        return probabilities(json_lines(command, rows, **environment))

    return run


@pytest.fixture
def details(built):
    def run(model, rows):
        flags = ["--precision", "fp32", "--details", str(len(rows))]
        return json_lines([existing(built / "examples/dump"), model, *flags], rows)

    return run


def assert_close(got, expected, tolerance):
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", [*TINY, "sst2"])
def test_fp32_gives_transformers_answers(name, reference, classify, details):
    model, rows = reference(name)
    rows = rows[:100] + rows[-ODD_TEXTS:]
    assert_close(classify(model, rows, "fp32"), probabilities(rows), 1e-4)
    for row, got in zip(rows[:DETAILED], details(model, rows[:DETAILED]), strict=True):
        assert_close(got["mean_hidden"], row["mean_hidden"], 1e-4)
        assert_close(np.array(got["gradient"])[:, 2], row["gradient_dot"], 1e-3)


def test_int8_keeps_fp32s_labels_in_any_batch(reference, classify):
    model, rows = reference("sst2")
    rows = rows[:-ODD_TEXTS]
    got = classify(model, rows, "auto")
    assert len(rows) == 872
    assert (got.argmax(1) == probabilities(rows).argmax(1)).mean() >= 0.99
    # The least sure texts are the ones that rounding moves most.
    unsure = got.max(1).argsort()[:40]
    again = classify(model, [rows[i] for i in unsure], "int8", EMBGAM_INT8_KERNEL="onnxruntime")
    assert_close(again, got[unsure], FLOAT_HEAD)


def save_with_outliers(name, features, factor, folder):
    """Some features grow and their weights shrink, so the function stays the same."""
    model = load_eagerly(name)
    for layer in model.distilbert.transformer.layer:
        layer.attention.v_lin.weight.data[:features] *= factor
        layer.attention.v_lin.bias.data[:features] *= factor
        layer.attention.out_lin.weight.data[:, :features] /= factor
    model.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(folder)


def test_auto_gives_up_an_int8_that_is_mostly_noise(reference, classify, tmp_path):
    name, rows = reference("sst2")
    rows = rows[:100]
    save_with_outliers(name, 8, 2000, tmp_path)
    labels = probabilities(rows).argmax(1)
    int8, auto = (classify(tmp_path, rows, precision) for precision in ["int8", "auto"])
    assert (int8.argmax(1) == labels).mean() < 0.9 < 0.99 <= (auto.argmax(1) == labels).mean()
    assert (auto != int8).any(1).all()


def test_auto_finds_outliers_that_spoil_int8(reference, classify, tmp_path):
    name, rows = reference("sst2")
    rows = rows[:200]
    save_with_outliers(name, 1, 500, tmp_path)
    labels = probabilities(rows).argmax(1)
    int8, auto = (classify(tmp_path, rows, precision) for precision in ["int8", "auto"])
    assert (int8.argmax(1) == labels).mean() < 0.99 <= (auto.argmax(1) == labels).mean()
    # Only the close calls ran again, and which they are does not depend on the batch.
    assert 0 < (np.abs(auto - int8).max(1) > FLOAT_HEAD).mean() < 0.4
    assert_close(classify(tmp_path, rows[::-3], "auto"), auto[::-3], FLOAT_HEAD)


def cache_in(folder):
    (library,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*")
    return {"XDG_CACHE_HOME": str(folder), "ORT_DYLIB_PATH": str(library)}


def test_a_damaged_graph_in_the_cache_is_built_again(reference, classify, tmp_path):
    model, rows = reference("tiny-bert")
    before = classify(model, rows[:5], "int8", **cache_in(tmp_path))
    (weights,) = tmp_path.glob("emb-gam/graphs/*/model.onnx.data")
    assert any(weights.read_bytes())
    weights.write_bytes(bytes(weights.stat().st_size))
    assert_close(classify(model, rows[:5], "int8", **cache_in(tmp_path)), before, FLOAT_HEAD)


@pytest.mark.parametrize(
    "cpu, kernel", [("Haswell", "own"), ("Haswell", "onnxruntime"), ("Nehalem", "onnxruntime")]
)
def test_a_cpu_without_vnni_gives_this_cpus_answers(cpu, kernel, reference, classify, tmp_path):
    model, rows = reference("tiny-bert")
    emulator = ["qemu-x86_64", "-cpu", cpu]
    own_cache = cache_in(tmp_path)
    emulated = classify(model, rows[:20], "int8", emulator, EMBGAM_INT8_KERNEL=kernel, **own_cache)
    (graph,) = tmp_path.glob("emb-gam/graphs/*/model.onnx")
    assert (b"MatMulInteger" in graph.read_bytes()) == (kernel == "onnxruntime")
    assert_close(emulated, classify(model, rows[:20], "int8"), FLOAT_HEAD)
    assert_close(emulated, probabilities(rows[:20]), 0.03)


@pytest.mark.parametrize("name", TINY)
@pytest.mark.parametrize("precision, tolerance", [("fp32", 1e-4), ("fp16", 5e-3), ("int8", 0.03)])
def test_python_runs_an_export(name, precision, tolerance, reference, bert_fallback, tmp_path):
    model, rows = reference(name)
    rows = rows[:10] + rows[-ODD_TEXTS:]
    flags = ["--model", model, "--out", tmp_path, "--precision", precision]
    subprocess.run([bert_fallback, "export", *flags], check=True)
    tokenizer = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert [tokenizer.encode(row["text"]).ids for row in rows] == [row["ids"] for row in rows]

    ids, mask = np.zeros((2, len(rows), 512), dtype=np.int64)
    for index, row in enumerate(rows):
        ids[index, : len(row["ids"])], mask[index, : len(row["ids"])] = row["ids"], 1
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (logits,) = session.run(None, {"input_ids": ids, "attention_mask": mask})
    assert_close(torch.tensor(logits).softmax(1), probabilities(rows), tolerance)


def load_eagerly(folder):
    kind = transformers.AutoModelForSequenceClassification
    return kind.from_pretrained(folder, attn_implementation="eager").eval()


def test_a_graph_exported_by_pytorch_is_served(reference, classify, tmp_path):
    folder, rows = reference("tiny-bert")
    shutil.copytree(folder, tmp_path / "own", ignore=shutil.ignore_patterns("*.safetensors"))
    names = ["input_ids", "attention_mask", "token_type_ids"]
    mask = torch.tensor([[1, 1, 1], [1, 1, 0]])
    torch.onnx.export(
        load_eagerly(folder),
        (mask * 5, mask, mask * 0),
        tmp_path / "own/model.onnx",
        input_names=names,
        output_names=["logits"],
        dynamic_axes={name: {0: "texts", 1: "tokens"} for name in names},
        dynamo=False,
    )
    assert_close(classify(tmp_path / "own", rows, "auto"), probabilities(rows), 1e-4)


def hold_gates_constant(monkeypatch):
    """Makes PyTorch's gradient the relevance-style one, and leaves its forward pass the same."""
    functional = torch.nn.functional

    def gated(activation):
        return lambda x, *rest, **named: x * (activation(x, *rest, **named) / x).detach()

    def norm(x, shape, weight, bias, eps):
        centred = x - x.mean(-1, keepdim=True)
        deviation = (centred.square().mean(-1, keepdim=True) + eps).sqrt()
        return centred / deviation.detach() * weight + bias

    softmax = functional.softmax
    monkeypatch.setattr(functional, "softmax", lambda *a, **named: softmax(*a, **named).detach())
    monkeypatch.setattr(functional, "layer_norm", norm)
    monkeypatch.setattr(functional, "gelu", gated(functional.gelu))
    monkeypatch.setattr(torch, "tanh", gated(torch.tanh))


def pooled_gradient(model, ids, target):
    words = model.get_input_embeddings()(torch.tensor([ids]))
    (at_words,) = torch.autograd.grad(target(model(inputs_embeds=words).logits[0]), words)
    pooled = [at_words.norm(dim=-1), at_words.sum(-1), (at_words * words).sum(-1)]
    return torch.stack(pooled, -1)[0].detach()


@pytest.mark.parametrize("name", TINY)
def test_relevance_is_pytorchs_with_the_gates_held(name, reference, details, monkeypatch):
    folder, rows = reference(name)
    hold_gates_constant(monkeypatch)
    model = load_eagerly(folder)
    for row, got in zip(rows[:4], details(folder, rows[:4]), strict=True):
        expected = pooled_gradient(model, row["ids"], lambda z: -z.topk(2).values.diff())
        assert_close(got["relevance"], expected, 1e-3)


@pytest.mark.parametrize("activation", ["gelu_new", "relu"])
def test_other_activations(activation, reference, details, tmp_path):
    source, rows = reference("tiny-bert")
    folder = shutil.copytree(source, tmp_path / "model", copy_function=shutil.copyfile)
    config = json.loads((folder / "config.json").read_text()) | {"hidden_act": activation}
    (folder / "config.json").write_text(json.dumps(config))
    model = load_eagerly(folder)
    for row, got in zip(rows[:4], details(folder, rows[:4]), strict=True):
        logits = model(torch.tensor([row["ids"]])).logits[0].detach()
        assert_close(got["probabilities"], logits.softmax(0), 1e-5)
        assert_close(got["gradient"], pooled_gradient(model, row["ids"], torch.max), 1e-3)
