"""Tables that pyarrow, pandas and Polars write and read back, through `classify --output`."""

import datetime
import decimal
import json
import subprocess

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

TEXTS = ["a wonderful, moving film", None, "a dull and stupid mess"]
LABELS = ["POSITIVE", None, "NEGATIVE"]
NOON = datetime.datetime(2024, 2, 29, 12, 0, 0, 123456, datetime.UTC)
KEPT = pa.table(
    {
        "id": pa.array([2**63 + 1, 0, None], pa.uint64()),
        "code": ["007", '=HYPERLINK("x")', "two\nlines"],
        "when": pa.array([NOON, None, NOON], pa.timestamp("ns", "Europe/Paris")),
        "price": [decimal.Decimal("-1.10"), None, decimal.Decimal("2.00")],
        "tags": [["a", None], [], None],
        "point": [{"x": 1.5}, None, {"x": None}],
        "kind": pa.array(["u", "v", "u"]).dictionary_encode(),
        "blob": [b"\xff", b"", None],
    }
)


@pytest.fixture
def run(emb_gam, sst2_dictionary, tmp_path):
    def run(command, *words, succeeds=True):
        line = [emb_gam, command, "--dictionary", sst2_dictionary, *words]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode == 0) == succeeds, done.stderr
        return done.stdout if succeeds else done.stderr

    return run


@pytest.fixture
def classify(run, tmp_path):
    def classify(source, output, keep=()):
        run("classify", "--input", source, "--output", output, *(f"--keep={one}" for one in keep))
        return tmp_path / output

    return classify


def test_kept_columns_of_any_type_are_unchanged(classify, tmp_path):
    pq.write_table(KEPT.append_column("text", [TEXTS]), tmp_path / "in.parquet")
    written = pq.read_table(classify("in.parquet", "out.parquet", KEPT.column_names))
    assert written.column_names == [*KEPT.column_names, "label", "confidence", "route"]
    assert written.select(KEPT.column_names) == KEPT and written["label"].to_pylist() == LABELS

    lines = classify("in.parquet", "out.jsonl", KEPT.column_names).read_text().splitlines()
    first = json.loads(lines[0], parse_float=decimal.Decimal)
    assert datetime.datetime.fromisoformat(first["when"]) == NOON
    for name in ["id", "code", "price", "tags", "point", "kind"]:
        assert first[name] == KEPT[name][0].as_py()

    for name, separator in [("out.csv", ","), ("out.tsv", "\t")]:
        cells = pd.read_csv(
            classify("in.parquet", name, KEPT.column_names), sep=separator, dtype=str
        )
        assert list(cells["code"]) == ["007", '\'=HYPERLINK("x")', "two\nlines"]
        assert list(cells.loc[0, ["id", "price", "tags"]]) == [
            str(2**63 + 1),
            "-1.10",
            '["a",null]',
        ]


def test_a_null_keeps_its_row_whoever_wrote_the_file(classify, tmp_path):
    for columns in [{"text": TEXTS}, {"text": TEXTS, "note": [None] * 3}]:
        polars, pandas = pl.DataFrame(columns), pd.DataFrame(columns)
        for name, write in {
            "polars.csv": polars.write_csv,
            "polars.parquet": polars.write_parquet,
            "polars.jsonl": polars.write_ndjson,
            "polars.arrow": lambda path, frame=polars: frame.write_ipc(path, compression="zstd"),
            "stream.arrow": polars.write_ipc_stream,
            "pandas.feather": pandas.to_feather,
            "pandas.json.gz": lambda path, frame=pandas: frame.to_json(path, orient="records"),
            "dumps.jsonl": lambda path, frame=pandas: path.write_text(
                "\n".join(map(json.dumps, frame.to_dict("records")))
            ),
        }.items():
            write(tmp_path / name)
            assert pl.read_parquet(classify(name, "out.parquet"))["label"].to_list() == LABELS, name


def test_the_files_of_a_folder_may_differ_in_their_types(run, classify, tmp_path):
    (tmp_path / "in").mkdir()
    for name, ids, kind in [
        ("0", [], "int64"),
        ("1", [1, 2, 3], "int64"),
        ("2", [4, 5, 6], "int8"),
    ]:
        texts = pa.array(TEXTS[: len(ids)], "large_string" if name == "1" else "string")
        pq.write_table(
            pa.table({"id": pa.array(ids, kind), "text": texts}), tmp_path / f"in/{name}.parquet"
        )
    written = pq.read_table(classify("in", "out.parquet", ["id"]))
    assert written.select(["id", "label"]).to_pydict() == {
        "id": [1, 2, 3, 4, 5, 6],
        "label": LABELS * 2,
    }
    assert pq.read_table(classify("in/0.parquet", "none.parquet", ["id"])).schema == written.schema

    pq.write_table(pa.table({"id": [0.5], "text": ["a"]}), tmp_path / "in/3.parquet")
    message = run("classify", "--input=in", "--keep=id", "--output=out.csv", succeeds=False)
    assert "3.parquet" in message and "Float64" in message


def test_json_keys_get_parquets_types(classify, tmp_path):
    kept = {
        "id": [1, None, -(2**63)],
        "x": [1, 0.5, None],
        "ok": [True, False, None],
        "s": ["1", "é", None],
    }
    rows = [
        dict(zip(kept, row, strict=True)) | {"text": "a"}
        for row in zip(*kept.values(), strict=True)
    ]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert pq.read_table(classify("in.jsonl", "out.parquet", kept)).select(kept) == pa.table(kept)


def test_labels_stored_as_floats_are_numbers_and_brotli_is_named(run, tmp_path):
    for kind in [pa.float32(), pa.float64(), pa.decimal128(6, 4)]:
        table = pa.table({"text": TEXTS[::2], "label": pa.array([1.0, 0.0]).cast(kind)})
        pq.write_table(table, tmp_path / "in.parquet")
        assert json.loads(run("eval", "--data=in.parquet", "--json"))["accuracy"] == 1
    pq.write_table(table, tmp_path / "in.parquet", compression="brotli")
    assert "Brotli" in run("classify", "--input=in.parquet", succeeds=False)
