"""The default SST-2 dictionary, on validation texts that no choice of the fit has seen."""

import json
import subprocess

import pytest


def run(*command):
    done = subprocess.run([*command, "--json"], check=True, stdout=subprocess.PIPE, text=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture(scope="module")
def figures(emb_gam, sst2_dictionary, sst2_model, shared):
    both = ["--dictionary", sst2_dictionary, "--model", sst2_model]
    return run(emb_gam, "eval", *both, "--data", shared / "data/sst2/validation.tsv")[0]


def test_it_is_accurate_alone(figures):
    assert figures["texts"] == 872
    assert figures["fitted_share"] < 0.01
    assert figures["dictionary_accuracy"] >= 0.83


def test_it_answers_much_and_loses_little(figures):
    assert figures["coverage_at_1_percent"] >= 0.45
    assert figures["coverage_at_2_percent"] >= 0.58
    assert figures["accuracy_lost_at_half_coverage"] <= 0.005


def test_its_file_is_small(sst2_dictionary):
    assert sst2_dictionary.stat().st_size <= 1_000_000


def test_unknown_words_get_the_class_balance(emb_gam, sst2_dictionary, shared):
    rows = (shared / "data/sst2/train_sentences.tsv").read_text().splitlines()[1:]
    positive = sum(row.endswith("\tpositive") for row in rows) / len(rows)
    texts = ["zxqv blorft wuggle", "Qwxz, vbnm!", "greatzzq awfulzzq", "ფილმი კარგია"]
    answers = run(emb_gam, "classify", "--dictionary", sst2_dictionary, *texts)
    shares = [answer["probabilities"]["POSITIVE"] for answer in answers]
    assert shares == pytest.approx([positive] * len(texts), abs=1e-4)
