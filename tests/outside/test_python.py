"""The installed `embgam` package, against the command line."""

import json
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from routers import ROOT, server

import embgam

PROGRAMS = Path(sys.executable).parent
UNCERTIFIED = "ignore:the cascade is not certified"


@pytest.fixture(scope="module")
def sentences(shared):
    lines = (shared / "data/sst2/train_sentences.tsv").read_text().splitlines()[1:]
    return [line.split("\t")[0] for line in lines]


@pytest.fixture(scope="module")
def texts(sentences):
    return [*sentences[:40], None, "", "好 🎬 a\0b", "a fine film " * 20_000]


@pytest.fixture(scope="module")
def cascade(learned):
    return embgam.Cascade.load(learned)


@pytest.fixture(scope="module")
def printed(emb_gam, learned, texts):
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts)
    command = [emb_gam, "classify", "--config", learned, "--json"]
    answers = subprocess.check_output(command, input=lines, text=True)
    return [json.loads(line) for line in answers.splitlines()]


def brief(answers):
    """Confidences are float32, which JSON spells with fewer digits."""
    rows = [one if isinstance(one, dict) else vars_of(one) for one in answers]
    return [(r["label"], r["confidence"] and np.float32(r["confidence"]), r["route"]) for r in rows]


def vars_of(prediction):
    return {name: getattr(prediction, name) for name in ["label", "confidence", "route"]}


def test_every_kind_of_column_gets_the_command_lines_answers(cascade, texts, printed):
    assert {"student", "fallback", None} <= {answer["route"] for answer in printed}
    for column in [
        texts,
        iter(texts),
        np.array(texts, dtype=object),
        *(pd.Series(texts, dtype=kind) for kind in [object, "str", "string[python]", "category"]),
        pl.Series(texts),
        pl.Series(texts, dtype=pl.Categorical),
        pa.array(["cut off", *texts], pa.large_string())[1:],
        pa.chunked_array([texts[:7], [], texts[7:]], pa.string()),
    ]:
        assert brief(cascade.classify(column)) == brief(printed), type(column)
    last = cascade.classify(texts)[-1]
    assert last.probabilities == pytest.approx(printed[-1]["probabilities"])
    for empty in [[], pl.Series([], dtype=pl.String), pd.Series([], dtype=object)]:
        assert cascade.classify(empty).to_polars().shape == (0, 3)
    for nulls in [pl.Series([None] * 2), pa.nulls(2), [float("nan"), pd.NA]]:
        assert list(cascade.classify(nulls)) == [embgam.Prediction()] * 2
    assert cascade.classify(pd.Series(["half \ud83d"], dtype=object))[0].label in cascade.labels


def test_answers_become_columns_of_each_library(cascade, texts, printed):
    index = range(100, 100 + len(texts))
    answers = cascade.classify(pd.Series(texts, index=index))
    assert answers.to_arrow().schema.types == [pa.string(), pa.float32(), pa.string()]
    assert (
        brief(pa.table(answers).to_pylist())
        == brief(answers.to_polars().to_dicts())
        == brief(printed)
    )
    assert answers.to_pandas()["label"][100] == printed[0]["label"]

    def in_polars(column):
        return cascade.classify(column).to_polars().to_struct()

    kind = pl.Struct({"label": pl.String, "confidence": pl.Float32, "route": pl.String})
    frame = pl.LazyFrame({"text": texts}).select(pl.col("text").map_batches(in_polars, kind))
    assert brief(frame.unnest("text").collect().to_dicts()) == brief(printed)


def test_mistakes_raise_what_the_command_line_says(emb_gam, cascade, tmp_path):
    (tmp_path / "bad.yaml").write_text("dictionary: gone.egam\nthreshold: 0\n")
    command = [emb_gam, "classify", "--config", tmp_path / "bad.yaml", "text"]
    message = subprocess.run(command, capture_output=True, text=True).stderr
    with pytest.raises(embgam.Error) as raised:
        embgam.Cascade.load(tmp_path / "bad.yaml")
    assert f"error: {raised.value}\n" == message
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
    for wrong in ["one text", ["a", 1], pl.Series([1]), pd.DataFrame({"text": ["a"]})]:
        with pytest.raises(TypeError):
            cascade.classify(wrong)


def test_an_explanation_points_into_the_text_and_draws_it_as_text(cascade):
    text = "“Wonderful” <img src=x onerror=alert(1)> é and moving, a truly great film"
    for threshold in [0, 1]:
        [answer] = answers = cascade.classify([text], explain=True, threshold=threshold)
        reasons = answer.explanation.reasons
        assert reasons and all(text[one.start : one.end] == one.text for one in reasons)
        assert "<mark" in answers._repr_html_() and "<img" not in answers._repr_html_()
    assert answer.route == "fallback"


def test_other_threads_run_and_ctrl_c_stops_it(cascade, sentences, texts, printed):
    # Hours of work. The timer can send its signal only if the GIL is free.
    endless = pa.chunked_array([pa.array(sentences)] * 1000)
    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        cascade.classify(endless, threshold=1)
    with ThreadPoolExecutor(4) as threads:
        assert all(
            brief(one) == brief(printed) for one in threads.map(cascade.classify, [texts] * 4)
        )


def in_workers(start, cascade, texts):
    with multiprocessing.get_context(start).Pool(2) as workers:
        return [brief(one) for one in workers.map_async(cascade.classify, [texts] * 2).get(120)]


def test_workers_get_it_by_pickle(cascade, texts, printed):
    assert in_workers("spawn", cascade, texts) == [brief(printed)] * 2
    with pytest.raises(embgam.Error, match="spawn"):
        in_workers("fork", cascade, texts)


@pytest.mark.filterwarnings(UNCERTIFIED)
def test_forked_workers_have_threads_of_their_own(sst2_dictionary, sentences, tmp_path):
    (tmp_path / "router.yaml").write_text(f"dictionary: {sst2_dictionary}\nthreshold: 0\n")
    cascade = embgam.Cascade.load(tmp_path / "router.yaml")
    expected = brief(cascade.classify(sentences))
    assert in_workers("fork", cascade, sentences) == [expected] * 2


@pytest.mark.filterwarnings(UNCERTIFIED)
def test_a_pickle_refuses_a_cascade_that_has_changed(sst2_dictionary, tmp_path):
    config = tmp_path / "router.yaml"
    config.write_text(f"dictionary: {sst2_dictionary}\nthreshold: 0\n")
    sent = pickle.dumps(embgam.Cascade.load(config))
    config.write_text(f"dictionary: {sst2_dictionary}\nthreshold: 0.9\non_unsure: abstain\n")
    with pytest.raises(embgam.Error, match="another cascade"):
        pickle.loads(sent).classify(["a text"])


def test_the_wheels_router_answers_a_client_as_the_cascade_does(learned, texts, printed, tmp_path):
    folder = shutil.copytree(learned.parent, tmp_path / "cascade")
    with (folder / learned.name).open("a") as config:
        config.write("listen: { grpc: 127.0.0.1:0, http: 127.0.0.1:0 }\n")
    command = [PROGRAMS / "emb-gam", "serve", "--config", folder / learned.name]
    with server(command, tmp_path / "router.log") as addresses:
        client = embgam.Client(addresses["gRPC"])
        answers = pickle.loads(pickle.dumps(client)).classify(pl.Series(texts))
        assert brief(answers[:-1]) == brief(printed[:-1]) and answers[-1].truncated
        with pytest.raises(embgam.Error, match="classifiers: default"):
            embgam.Client(addresses["gRPC"], classifier="other")
    with pytest.raises(embgam.Error, match="did not answer"):
        client.classify(["a text"])
    assert subprocess.check_output([PROGRAMS / "bert-fallback", "-V"]).startswith(b"bert-fallback")
    assert subprocess.run([PROGRAMS / "emb-gam", "check", "--config", "gone"]).returncode == 1


def test_learn_takes_columns_and_flags(shared, sentences, tmp_path):
    labels = pd.Series(["long" if len(text) > 100 else "short" for text in sentences[:600]])
    flags = {"embedder": shared / "reference/tiny-bert", "no_student": True}
    config = tmp_path / "router.yaml"
    outcome = embgam.learn(
        pl.Series(sentences[:600]), config, labels=labels, max_disagreement=0.2, **flags
    )
    assert outcome["max_disagreement"] == 0.2 and outcome["coverage"] > 0
    assert sorted(embgam.Cascade.load(config).labels) == ["long", "short"]
    with pytest.raises(embgam.Error, match="at least 298 texts"):
        embgam.learn(sentences[:9], tmp_path / "new.yaml", labels=labels[:9], **flags)
    with pytest.raises(embgam.Error, match="--no-such"):
        embgam.learn(tmp_path / "texts.txt", config, no_such=1)


def test_ctrl_c_stops_learning_in_this_process(shared, sentences, tmp_path):
    def interrupt_once_it_works():
        # One of the new threads is this one.
        while len(workers() - before) < 2:
            time.sleep(0.01)
        signal.raise_signal(signal.SIGINT)

    def workers():
        return set(Path("/proc/self/task").iterdir())

    cache, config, texts = tmp_path / "cache", tmp_path / "router.yaml", sentences
    flags = {"embedder": shared / "reference/tiny-bert", "cache_dir": cache}
    before = workers()
    threading.Thread(target=interrupt_once_it_works, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        embgam.learn(texts, config, labels=[len(text) > 100 for text in texts], **flags)
    deadline = time.monotonic() + 60
    while len(workers()) > len(before):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert not config.exists() and not list(tmp_path.glob("*.egam"))


def test_a_multi_label_cascade_gives_each_texts_set(emb_gam, sentences):
    config, texts = ROOT / "tests/fixtures/learned/router.yaml", sentences[:200]
    command = [emb_gam, "classify", "--config", config, "--json"]
    lines = subprocess.check_output(command, input="\n".join(texts), text=True).splitlines()
    expected = [json.loads(line)["labels"] for line in lines]
    assert ["threat", "spam"] in expected
    answers = embgam.Cascade.load(config).classify([*texts, None])
    assert [list(one.labels) for one in answers[:-1]] == expected
    assert answers.to_arrow()["labels"].to_pylist() == [*expected, None]


def test_a_column_is_learned_from_as_the_command_learns_from_a_file(emb_gam, tmp_path):
    model = ROOT / "tests/fixtures/checkpoints/electra"
    words = np.random.default_rng(0).choice(["the", "a", "film", "good", "bad", "not"], (1500, 6))
    column = pd.Series([None, *map(" ".join, words)], index=range(7, 1508))
    flags = {"model": model, "max_disagreement": 0.1, "cache_dir": tmp_path / "cache"}
    with pytest.raises(embgam.Error, match="max-calls"):
        embgam.classify(column, max_calls=10, **flags)
    answers = embgam.classify(column, **flags)
    assert {answer.route for answer in answers} == {None, "student", "fallback"}
    assert answers.to_pandas().index.equals(column.index)

    table = tmp_path / "table.jsonl"
    table.write_text(
        "".join(json.dumps({"text": text}) + "\n" for text in [None, *column.iloc[1:]])
    )
    command = [emb_gam, "classify", "--model", model, "--input", table, "--json"]
    command += ["--max-disagreement", "0.1", "--cache-dir", tmp_path / "cache"]
    assert brief(answers) == brief(map(json.loads, subprocess.check_output(command).splitlines()))
    with pytest.raises(TypeError, match="either"):
        embgam.classify(column)
