"""Workbooks that openpyxl writes, and what it reads in ours."""

import csv
import datetime as dt
import json
import subprocess

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

HEADER = ["Id", "Opened", "Due", "Cost", "Paid", "Code", "Subject", "Body"]
ROWS = [
    [1, dt.datetime(2024, 2, 29, 13, 5), dt.datetime(2024, 3, 1), 0.1, True, "007", "Café", "good"],
    [None] * 8,
    [2, dt.datetime(2025, 1, 2), None, 12, False, "1e5", "=1+1 bad", "很差 <b>&\n😠"],
]


@pytest.fixture
def run(emb_gam, tmp_path):
    def run(line, succeeds=True):
        words = [emb_gam, *line.split()]
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode == 0) == succeeds, done.stderr
        return done.stdout if succeeds else done.stderr

    classes = [("good", "pos"), ("bad", "neg")]
    rows = [[f"{word} w{n}", label] for n in range(40) for word, label in classes]
    save(tmp_path / "train.xlsx", [["text", "label"], *rows])
    run("fit --train train.xlsx --method bag-of-ngrams --ngrams 1 --out d.egam")
    return run


def save(path, rows, formulas=False):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for row in book.active:
        for cell in row:
            if cell.data_type == "f" and not formulas:
                cell.data_type = "s"
    book.save(path)


def load(path):
    sheet = openpyxl.load_workbook(path).active
    assert all(cell.data_type != "f" for row in sheet for cell in row)
    return [list(row) for row in sheet.values]


def classify(source, output, keep):
    kept = " ".join(f"--keep {name}" for name in keep)
    return f"classify --dictionary d.egam --input {source} --output {output} {kept}"


def test_kept_cells_come_back_with_their_types(run, tmp_path):
    save(tmp_path / "in.xlsx", [["Tickets of March"], [], HEADER, *ROWS])
    source = "in.xlsx --text-column subject --text-column body"
    for output in ("out.xlsx", "again.xlsx", "out.parquet", "out.csv"):
        run(classify(source, output, HEADER))

    header, *rows = load(tmp_path / "out.xlsx")
    assert header == [*HEADER, "label", "confidence", "route"]
    assert [row[:8] for row in rows] == ROWS
    assert [row[8] for row in rows] == ["pos", None, "neg"]
    assert 0.5 < rows[0][9] <= 1
    assert (tmp_path / "out.xlsx").read_bytes() == (tmp_path / "again.xlsx").read_bytes()

    types = pq.read_schema(tmp_path / "out.parquet").types[:6]
    assert types == [pa.int64(), pa.timestamp("ms"), pa.date32(), pa.float64(), pa.bool_(), "str"]
    with open(tmp_path / "out.csv", encoding="utf-8-sig", newline="") as file:
        first = list(csv.reader(file))[1]
    assert first[:7] == ["1", "2024-02-29T13:05:00", "2024-03-01", "0.1", "true", "007", "Café"]


def test_what_excel_would_change_is_text(run, tmp_path):
    rows = [{"id": 2**60 + 1, "text": "=cmd|' /C calc'!A0"}, {"id": "12", "text": "+good"}]
    (tmp_path / "in.json").write_text(json.dumps([*rows, {"id": 12, "text": "#N/A"}]))
    run(classify("in.json", "out.xlsx", ["id", "text"]))
    assert [row[:2] for row in load(tmp_path / "out.xlsx")[1:]] == [
        [str(2**60 + 1), rows[0]["text"]],
        ["12", "+good"],
        [12, "#N/A"],
    ]


def test_a_cell_too_long_for_excel_is_refused_and_not_cut(run, tmp_path):
    (tmp_path / "in.csv").write_text("id,text\n1,good\n2," + "bad " * 9000)
    message = run(classify("in.csv", "out.xlsx", ["text"]), succeeds=False)
    assert "row 2" in message and "32,767" in message
    assert not (tmp_path / "out.xlsx").exists()
    assert json.loads(run(classify("in.csv", "out.xlsx", ["id"]) + " --json"))["resumed"] == 2


def test_rows_past_excels_limit_go_on_in_a_second_sheet(run, tmp_path):
    (tmp_path / "in.csv").write_text("text\n" + "\n" * (2**20 - 2) + "good\nbad\n")
    run(classify("in.csv", "out.xlsx", ["text"]))
    first, second = openpyxl.load_workbook(tmp_path / "out.xlsx", read_only=True)
    assert [row[:2] for row in first.iter_rows(min_row=2**20, values_only=True)] == [
        ("good", "pos")
    ]
    assert [row[:2] for row in second.values] == [("text", "label"), ("bad", "neg")]


def test_a_formula_without_a_value_stops_only_a_job_that_needs_it(run, tmp_path):
    save(tmp_path / "in.xlsx", [["text", "size"], ["good", "=LEN(A2)"]], formulas=True)
    run(classify("in.xlsx", "out.csv", []))
    message = run(classify("in.xlsx", "out.csv", ["size"]), succeeds=False)
    assert "row 2" in message and "no saved value" in message
