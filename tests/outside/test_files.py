"""Files as their publishers ship them, against the same rows parsed here."""

import csv
import io
import json
import shutil
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

SST2 = ["negative", "positive"]


def lines(content):
    return content.replace("\r\n", "\n").rstrip("\n").split("\n")


def label_first(content, separator=" "):
    return [tuple(line.split(separator, 1))[::-1] for line in lines(content)]


def label_last(content, separator):
    return [tuple(line.rsplit(separator, 1)) for line in lines(content)]


# Each file's rows as (text, label), and the refusals on the way to reading it: the line that the
# message names, and the flag that it gives.
RAW = {
    "banking77_test.csv": (lambda c: list(csv.reader(io.StringIO(c)))[1:], []),
    "emotion_train.txt": (lambda c: label_last(c, ";")[1:], []),
    "sst2_dev.tsv": (lambda c: label_last(c, "\t")[1:], []),
    "sst2_train.tsv": (lambda c: label_first(c, "\t")[1:], []),
    "stsa.binary.train": (label_first, [(1, "--separator space")]),
    "financial_phrasebank_75agree.txt": (
        lambda c: label_last(c, "@"),
        [(11, "--encoding latin1"), (1, "--separator @")],
    ),
    "TREC.train": (label_first, [(66, "--encoding latin1"), (1, "--separator space")]),
    "TREC.train.all": (label_first, [(66, "--encoding latin1"), (1, "--separator space")]),
}


@pytest.fixture
def run(emb_gam, tmp_path):
    def run(*words, stdin=b"", succeeds=True):
        done = subprocess.run([emb_gam, *words], cwd=tmp_path, input=stdin, capture_output=True)
        assert (done.returncode == 0) == succeeds, done.stderr.decode()
        assert succeeds or not done.stdout
        return (done.stdout if succeeds else done.stderr).decode()

    return run


@pytest.fixture
def expect(run, tmp_path):
    """Fits a dictionary that knows `rows` by heart, so that a shifted label would show."""

    def expect(rows, labels):
        (tmp_path / "model").mkdir(exist_ok=True)
        config = {"model_type": "bert", "id2label": dict(enumerate(labels))}
        (tmp_path / "model/config.json").write_text(json.dumps(config))
        clean = "".join(json.dumps({"text": text, "label": label}) + "\n" for text, label in rows)
        (tmp_path / "clean.jsonl").write_text(clean)
        fit = ["fit", "--model", "model", "--method", "bag-of-ngrams", "--ngrams", "1"]
        run(*fit, "--train", "clean.jsonl", "--out", "clean.egam")

        def reading(*source, stdin=b""):
            dictionary = ["--dictionary", "clean.egam"]
            answers = run("classify", *dictionary, "--input", *source, stdin=stdin)
            figures = run("eval", *dictionary, "--json", "--data", *source, stdin=stdin)
            run(*fit, "--out", "read.egam", "--train", *source, stdin=stdin)
            weights = run("inspect", "--dictionary", "read.egam", "--csv", "-")
            return lines(answers), json.loads(figures), lines(weights)

        expected = reading("clean.jsonl")
        assert expected[1]["texts"] == len(expected[0]) == len(rows)

        def assert_reads(*source, stdin=b""):
            assert reading(*source, stdin=stdin) == expected

        return assert_reads

    return expect


def test_every_raw_file_is_tested(shared):
    assert {path.name for path in (shared / "data/raw").iterdir()} == set(RAW)


@pytest.mark.parametrize("name", RAW)
def test_a_raw_file_reads_or_names_the_line_and_the_flag_that_fix_it(run, expect, shared, name):
    path, (parse, refusals) = shared / "data/raw" / name, RAW[name]
    is_latin1 = any("latin1" in flag for _, flag in refusals)
    rows = parse(path.read_text(encoding="latin1" if is_latin1 else "utf-8"))
    assert len(rows) == 200
    labels = sorted({label for _, label in rows})
    assert_reads = expect(rows, SST2 if labels == ["0", "1"] else labels)

    flags = []
    for line, flag in refusals:
        for command in [["eval", "--data"], ["classify", "--input"]]:
            message = run(*command, path, "--dictionary", "clean.egam", *flags, succeeds=False)
            assert f"{name}, line {line}:" in message and flag in message
        flags += flag.split()
    assert_reads(path, *flags)
    assert_reads("-", *flags, stdin=path.read_bytes())


@pytest.fixture(scope="module")
def rows(shared):
    text = (shared / "data/sst2/validation.tsv").read_text(encoding="utf-8")
    odd = [
        ('"a lone quote', "negative"),
        ("two\nlines,\ta tab and 好 🎬", "positive"),
        ("", "negative"),
    ]
    return label_last(text, "\t")[1:61] + odd


def data_set(rows, names, text_type="string", numbers=None):
    """A table like those of Hugging Face's GLUE: numbers for labels, with names in the metadata."""
    texts = pa.array([text for text, _ in rows], text_type)
    numbers = numbers or [names.index(label) for _, label in rows]
    table = pa.table(
        {"sentence": texts, "label": numbers, "idx": pa.array(range(len(rows)), "int32")}
    )
    features = {
        "sentence": {"dtype": text_type, "_type": "Value"},
        "label": {"names": names, "_type": "ClassLabel"},
        "idx": {"dtype": "int32", "_type": "Value"},
    }
    return table.replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )


def parquet(table, **settings):
    file = io.BytesIO()
    pq.write_table(table, file, row_group_size=25, **settings)
    return file.getvalue()


def test_parquet_reads_however_pyarrow_wrote_it(expect, rows, tmp_path):
    assert_reads = expect(rows, SST2)
    texts, labels = zip(*rows, strict=True)
    by_name = {"text": texts, "tokens": [text.split() for text in texts], "label": labels}
    for content in [
        *(
            parquet(data_set(rows, SST2), compression=c)
            for c in ["snappy", "zstd", "gzip", "lz4", "none"]
        ),
        parquet(
            data_set(rows, SST2, "large_string"), data_page_version="2.0", use_dictionary=False
        ),
        parquet(data_set(rows, SST2[::-1])),  # the names decide, not the numbers
        parquet(data_set(rows, SST2).replace_schema_metadata()),
        parquet(pa.table(by_name)),
        parquet(pa.table({"label": pa.array(labels).dictionary_encode(), "text": texts})),
    ]:
        (tmp_path / "train-00000-of-00001.parquet").write_bytes(content)
        assert_reads("train-00000-of-00001.parquet")
    assert_reads("-", stdin=content)


def test_parquet_that_cannot_be_used_says_why(run, expect, rows):
    expect(rows, SST2)
    whole = parquet(data_set(rows, SST2))
    hidden = parquet(data_set(rows, SST2, numbers=[-1] * len(rows)))
    other = parquet(data_set(rows, ["ham", "spam"], numbers=[0, 1, 1] * 21))
    for content, parts in [
        (whole[: len(whole) // 2], ["Parquet", "whole file"]),
        (hidden, ["no labels"]),
        (other, ["row 1", '"ham", "spam"', '"negative", "positive"', "--label-map"]),
        (parquet(data_set(rows[:1] * 5, SST2)), ["same class", '"negative", "positive"']),
    ]:
        message = run(
            "eval", "--dictionary", "clean.egam", "--data", "-", stdin=content, succeeds=False
        )
        assert all(part in message for part in parts), message
    answers = run("classify", "--dictionary", "clean.egam", "--json", stdin=hidden)
    assert len(lines(answers)) == len(rows)


def test_tune_reads_every_format_from_standard_input(run, expect, rows, shared, tmp_path):
    rows = rows[:-2]  # lines cannot hold the last two
    model = shutil.copytree(shared / "reference/tiny-bert", tmp_path / "tiny")
    labels = list(json.loads((model / "config.json").read_text())["id2label"].values())
    rows = [(text, labels[SST2.index(label)]) for text, label in rows]
    expect(rows, labels)

    def tune(content):
        flags = ["--dictionary", "clean.egam", "--model", model, "--max-disagreement", "0.9"]
        return json.loads(run("tune", *flags, "--data", "-", "--json", stdin=content))

    expected = tune((tmp_path / "clean.jsonl").read_bytes())
    assert expected["texts"] == len(rows) and expected["accuracy"] is not None
    table = io.StringIO()
    csv.writer(table).writerows([("text", "label"), *rows])
    for content in [
        table.getvalue().encode(),
        "".join(f"{text}\t{label}\n" for text, label in [("text", "label"), *rows]).encode(),
        "".join(f"__label__{label} {text}\n" for text, label in rows).encode(),
        parquet(data_set(rows, labels)),
    ]:
        assert tune(content) == expected
    plain = tune("".join(f"{text}\n" for text, _ in rows).encode())
    by_labels = {"accuracy": None, "answered_accuracy": None, "classes": None, "tiers": None}
    assert plain["accuracy"] is None and plain | by_labels == expected | by_labels
