"""Each family, head and tokenizer setting against transformers, on small random checkpoints."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
import torch
import transformers
from conftest import existing

from scripts.families import tiny
from scripts.families.tiny import DEBERTA_V3, MODERNBERT, Tiny

BIASES = dict.fromkeys(["attention_bias", "mlp_bias", "norm_bias", "classifier_bias"], True)
DEBERTA_V2 = DEBERTA_V3 | {"conv_kernel_size": 3, "conv_act": "gelu", "conv_groups": 2}
UNSHARED = {"relative_attention": True, "pos_att_type": ["c2p"], "type_vocab_size": 2}
CHECKPOINTS = tiny.STORED | {
    "xlm-roberta": Tiny("xlm-roberta", "pieces"),
    "deberta-v2": Tiny("deberta-v2", "pieces", DEBERTA_V2 | {"embedding_size": 8}),
    "deberta-unshared": Tiny("deberta-v2", "pieces", UNSHARED),
    "modernbert-cls": Tiny("modernbert", "whole", MODERNBERT | BIASES),
}
TOKENS = 512


@pytest.fixture(scope="module")
def texts(shared):
    lines = (shared / "reference/tiny-bert.jsonl").read_text(encoding="utf-8").splitlines()
    own = ["Bad", "a <new> word , <NEW>er [X] and[X]", "Don't stop: it's 3.5%!"]
    return tiny.ODD_TEXTS + own + [json.loads(line)["text"] for line in lines[-16:]]


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    root = tmp_path_factory.mktemp("checkpoints")

    def find(name):
        if not (root / name).exists():
            models[name] = tiny.write(CHECKPOINTS[name], root / name, TOKENS, normalizes=True)
        return root / name, models[name]

    models = {}
    return find


@pytest.fixture
def dump(built):
    def run(folder, texts, *flags):
        command = [existing(built / "examples/dump"), folder, "--precision", "fp32", *flags]
        rows = "".join(json.dumps({"text": text}) + "\n" for text in texts)
        done = subprocess.run(command, input=rows, text=True, stdout=subprocess.PIPE, check=True)
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


@pytest.fixture
def classify(emb_gam):
    def run(folder, *arguments):
        command = [emb_gam, "classify", "--precision", "fp32", "--json", "--model", folder]
        return subprocess.run([*command, *arguments], text=True, capture_output=True)

    return run


def assert_close(got, expected, tolerance):
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_fp32_gives_transformers_ids_answers_and_gradients(name, checkpoint, texts, dump):
    folder, model = checkpoint(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for text, got in zip(texts, dump(folder, texts, "--details", str(len(texts))), strict=True):
        expected = tiny.answer(model, tokenizer, text, TOKENS)
        logits = torch.tensor(expected["logits"])
        assert got["ids"] == expected["ids"], text
        probabilities = logits.sigmoid() if name == "multi-label" else logits.softmax(0)
        assert_close(got["probabilities"], probabilities, 1e-4)
        assert_close(got["mean_hidden"], expected["mean_hidden"], 1e-4)
        assert_close(np.array(got["gradient"])[:, 2], expected["gradient_dot"], 1e-3)


def change(folder, name, settings):
    path = folder / name
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | settings))


CONFIG, SPECIAL, WHOLE = "tokenizer_config.json", "special_tokens_map.json", "tokenizer.json"
NEW = {"content": "<new>", "lstrip": True, "normalized": True, "special": False}
LEFT = {"direction": "Left", "max_length": 20, "strategy": "LongestFirst", "stride": 0}
SETTINGS = [
    ("electra", CONFIG, {"do_lower_case": False}),
    ("electra", CONFIG, {"strip_accents": False}),
    ("electra", CONFIG, {"tokenize_chinese_chars": False}),
    ("electra", CONFIG, {"truncation_side": "left"}),
    ("electra", CONFIG, {"model_max_length": 24}),
    ("electra", CONFIG, {"split_special_tokens": True}),
    ("electra", CONFIG, {"cls_token": "[MASK]"}),
    ("electra", CONFIG, {"additional_special_tokens": ["[X]"]}),
    ("electra", CONFIG, {"added_tokens_decoder": {"200": NEW}}),
    ("electra", SPECIAL, {"sep_token": "[PAD]"}),
    ("electra", "added_tokens.json", {"<new>": 200}),
    ("mpnet", CONFIG, {"do_lower_case": False}),
    ("one-logit", CONFIG, {"add_prefix_space": True}),
    ("one-logit", CONFIG, {"mask_token": NEW | {"content": "<mask>", "__type": "AddedToken"}}),
    ("xlm-roberta", CONFIG, {"add_prefix_space": False}),
    ("camembert", CONFIG, {"truncation_side": "left"}),
    ("deberta-v3", CONFIG, {"do_lower_case": True}),
    ("deberta-v3", CONFIG, {"split_by_punct": True}),
    ("modernbert", CONFIG, {"split_special_tokens": True}),
    ("modernbert", WHOLE, {"truncation": LEFT}),
]


@pytest.mark.parametrize("name, file, settings", SETTINGS, ids=str)
def test_a_tokenizers_setting_is_honoured(name, file, settings, checkpoint, texts, dump, tmp_path):
    def transformers_ids(folder):
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        limit = min(tokenizer.model_max_length, TOKENS)
        return tokenizer(texts, truncation=True, max_length=limit)["input_ids"]

    source, _ = checkpoint(name)
    folder = shutil.copytree(source, tmp_path / "model")
    change(folder, file, settings)
    assert transformers_ids(folder) != transformers_ids(source)
    assert [row["ids"] for row in dump(folder, texts)] == transformers_ids(folder)

    # The same again from tokenizer.json, whose steps the setting has to overrule.
    transformers.AutoTokenizer.from_pretrained(source).save_pretrained(folder)
    change(folder, file, settings)
    assert [row["ids"] for row in dump(folder, texts)] == transformers_ids(folder)


@pytest.mark.parametrize(
    "settings, cause",
    [
        ({"auto_map": {"AutoTokenizer": ["own.Tokenizer", None]}}, "auto_map"),
        ({"tokenizer_class": "HerbertTokenizer"}, "HerbertTokenizer"),
        ({"truncation_side": "middle"}, "truncation_side"),
    ],
)
def test_a_setting_that_is_not_built_is_refused(settings, cause, checkpoint, classify, tmp_path):
    folder = shutil.copytree(checkpoint("electra")[0], tmp_path / "model")
    change(folder, CONFIG, settings)
    done = classify(folder, "good")
    assert done.returncode != 0 and cause in done.stderr


def test_a_pickles_code_is_not_run(checkpoint, classify, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    source, model = checkpoint("multi-label")
    folder = shutil.copytree(source, tmp_path / "model")
    torch.save(model.state_dict() | {"more": MakesFolder()}, folder / "pytorch_model.bin")
    done = classify(folder, "good")
    assert done.returncode != 0 and "mkdir" in done.stderr
    assert not (tmp_path / "ran").exists()


def test_checkpoints_that_others_altered(shared, classify):
    def answer(folder, *arguments):
        done = classify(shared / "faults" / folder, *arguments)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    spaced = answer("prefix-space/model", "Bad")
    assert (spaced["label"], spaced["confidence"]) == ("c11", pytest.approx(0.1614, abs=1e-4))
    long_text = shared / "faults/own-onnx-514/text.txt"
    assert answer("own-onnx-514/model", "--input", long_text)["truncated"]
    assert answer("wrong-cause/compiled", "good")["route"] == "fallback"
    for folder, cause in [("model", "BertJapaneseTokenizer"), ("bertweet", "BertweetTokenizer")]:
        assert cause in classify(shared / "faults/tokenizer-class" / folder, "good").stderr
