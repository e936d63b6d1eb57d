"""The page of `tune --report` and `eval --report`, in Chromium."""

import json
import subprocess

import chromium
import pytest
import yaml

TEXTS = 300
HOSTILE = [
    "wonderful <script>alert(1)</script> </td></table>",
    'a superb <img src="missing.png" onerror="alert(2)"> &amp; {{ 7 * 7 }}',
    "</script><!-- a masterpiece 好 🎬 " + "x" * 400,
]


@pytest.fixture(scope="module")
def browser():
    with chromium.browser() as browser:
        yield browser


@pytest.fixture(scope="module")
def run(emb_gam):
    return lambda *words: json.loads(subprocess.check_output([emb_gam, *words, "--json"]))


@pytest.fixture(scope="module")
def tuned(run, sst2_dictionary, sst2_model, shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    lines = (shared / "data/sst2/validation.tsv").read_bytes().splitlines(keepends=True)
    data, page = folder / "data.tsv", folder / "report.html"
    data.write_bytes(b"".join(lines[: TEXTS + 1]))
    cascade = ["--dictionary", sst2_dictionary, "--model", sst2_model, "--data", data]
    return page, run("tune", *cascade, "--max-disagreement", "0.03", "--report", page), cascade


def shown(page):
    figures = {name: page.inner_text(f"#{name}") for name in ["coverage", "speedup"]}
    figures |= {
        name: page.inner_text(f"[data-figure={name}]") for name in ["agreement", "accuracy"]
    }
    numbers = {name: float(text.rstrip("%×")) for name, text in figures.items()}
    return numbers | yaml.safe_load(page.inner_text("#yaml"))


def rounded(figures):
    shares = ["coverage", "agreement", "accuracy"]
    return {name: pytest.approx(100 * figures[name], abs=0.051) for name in shares} | {
        "speedup": pytest.approx(1 / (1 - figures["coverage"]), abs=0.0051),
        "threshold": figures["threshold"],
    }


def test_the_slider_starts_at_tunes_choice_and_then_shows_what_eval_finds(browser, run, tuned):
    path, choice, cascade = tuned
    with chromium.opened(browser, path) as page:
        start, dot = shown(page), page.locator("#curve .dot").first
        assert start == rounded(choice)
        assert page.inner_text("#guarantee").startswith("Certified: at most 3%")
        left = dot.bounding_box()["x"]

        for _ in range(10):
            page.press("#slider", "ArrowRight")
        looser = shown(page)
        assert looser["speedup"] > start["speedup"] and looser["threshold"] < start["threshold"]
        assert dot.bounding_box()["x"] > left
        assert page.inner_text("#guarantee").startswith("Not certified")
        figures = run("eval", *cascade, "--threshold", str(looser["threshold"]))
        assert looser == rounded(figures)
        by_class = [float(cell[:-1]) for cell in page.locator(".answered").all_inner_texts()]
        assert by_class == [
            pytest.approx(100 * c["coverage"], abs=0.051) for c in figures["classes"]
        ]

        page.press("#slider", "Home")
        assert (shown(page)["speedup"], shown(page)["agreement"]) == (1, 100)
        page.press("#slider", "End")
        assert page.inner_text("#coverage") == "100.0%"


@pytest.mark.parametrize("width", [360, 1200])
def test_every_part_is_drawn_within_the_window(browser, tuned, width):
    with chromium.opened(browser, tuned[0], width) as page:
        for part in ["#curve .line", "#calibration .dot", ".bar", ".ngram", "#mistakes mark"]:
            assert page.locator(part).first.is_visible(), part
        assert not chromium.overflows(page)


def test_texts_labels_and_file_names_stay_text(browser, run, tmp_path):
    labels = ["<b>bad</b>", '"><svg onload=alert(3)>']
    (tmp_path / "config.json").write_text(json.dumps({"id2label": dict(enumerate(labels))}))

    def write(name, rows):
        lines = (json.dumps({"text": text, "label": label}) + "\n" for text, label in rows)
        (tmp_path / name).write_text("".join(lines))
        return tmp_path / name

    # Each in three different texts, since rarer words are masked.
    rows = [(f"{own} {text}", text != "dull") for own in "pqr" for text in ["dull", *HOSTILE]]
    train = write("train.jsonl", [(text, labels[is_hostile]) for text, is_hostile in rows] * 5)
    data = write("<i>&amp;.jsonl", [(text, labels[not is_hostile]) for text, is_hostile in rows])
    dictionary, path = tmp_path / "<u>.egam", tmp_path / "report.html"
    run("fit", "--model", tmp_path, "--method", "tf-idf", "--train", train, "--out", dictionary)
    run("eval", "--dictionary", dictionary, "--data", data, "--report", path)

    with chromium.opened(browser, path) as page:
        assert page.inner_text("h1") == "<u>.egam on <i>&amp;.jsonl"
        texts = page.locator("#mistakes td:first-child").all_text_contents()
        assert sorted(texts) == sorted(text for text, _ in rows)
        assert page.locator("#classes td:first-child").all_text_contents() == labels
        assert page.locator("b, i, u, img, [onload]").count() == 0
        assert page.inner_text("#coverage") == "100.0%"  # so the script ran
        assert not chromium.overflows(page)
