"""`emb-gam rules` against a rule that is known, against Weka's PART, and in a browser."""

import json
import random
import re
import subprocess
import sys
from pathlib import Path

import chromium
import pytest

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts/rules"


def script(name, emb_gam, *args):
    command = [sys.executable, SCRIPTS / name, "--emb-gam", emb_gam, *args]
    done = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout)


def write_noisy_saliency(path, labels, train, test):
    """A linear model over common and rare words, whose importances only hint at its answer."""
    rng = random.Random(0)
    weights = {f"w{n}": [rng.gauss(0, 1) for _ in labels] for n in range(80)}
    frequencies = [1 / (n + 3) for n in range(80)]
    with path.open("w") as out:
        for split in ["train"] * train + ["test"] * test:
            words = rng.choices(list(weights), frequencies, k=8)
            best = max(range(len(labels)), key=lambda c: sum(weights[w][c] for w in words))
            row = {
                "split": split,
                "words": words,
                "importances": [weights[word][best] + rng.gauss(0, 1.5) for word in words],
                "prediction": labels[best],
            }
            print(json.dumps(row), file=out)
    return path


@pytest.mark.parametrize(("labels", "min_leaf"), [(["no", "yes"], 2), (["a", "it's", "c d"], 5)])
def test_part_is_within_a_point_of_wekas(emb_gam, tmp_path, labels, min_leaf):
    saliency = write_noisy_saliency(tmp_path / "saliency.jsonl", labels, train=1500, test=3000)
    figures = script("compare_weka.py", emb_gam, saliency, "--features", 60, "--min-leaf", min_leaf)
    ours, weka = figures["emb-gam"], figures["weka"]
    assert weka["rules"] > 20 and 0.55 < weka["fidelity"] < 0.95, "the table should be hard"
    assert ours["fidelity"] == pytest.approx(weka["fidelity"], abs=0.01)
    assert ours["rules"] == pytest.approx(weka["rules"], rel=0.15)


@pytest.fixture(scope="module")
def planted(emb_gam, tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    return folder, script("planted_rule.py", emb_gam, folder, "--small")


def test_a_planted_rule_is_recovered(planted):
    _, figures = planted
    assert figures["model_accuracy"] >= 0.97, "the model should have learned the rule"
    assert figures["fidelity"] >= 0.97
    assert figures["fidelity"] >= figures["baseline_fidelity"] + 0.10
    words = set(re.findall(r"\w+", " ".join(figures["list"])))
    assert words & {"no", "not", "without", "denies"}
    assert words & {"pneumonia", "empyema", "meningitis", "endocarditis", "infection"}
    on_top = figures["planted_on_top"]
    assert on_top["relevance dot"] >= 1.5 * on_top["chance"]


@pytest.mark.parametrize("width", [360, 1200])
def test_the_page_shows_each_rule_with_examples_and_the_curve(planted, width):
    folder, figures = planted
    with (
        chromium.browser() as browser,
        chromium.opened(browser, folder / "planted.html", width) as page,
    ):
        assert page.locator(".rule").count() == figures["rules"]
        assert page.locator(".figures dd").first.inner_text() == f"{100 * figures['fidelity']:.1f}"
        underlined = page.locator("#rule-1 .examples .matched").all_inner_texts()
        assert underlined and all(word in figures["list"][0] for word in underlined)
        curve = page.locator(".chart .line.for")
        assert (
            curve.is_visible()
            and len(curve.get_attribute("points").split()) >= figures["rules"] - 1
        )
        assert not chromium.overflows(page)
