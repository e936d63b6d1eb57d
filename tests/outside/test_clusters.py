"""The Ray and Spark examples, on this machine's loopback, with a worker killed under them."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pyspark
import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
FILES, ROWS_PER_FILE = 16, 100


@pytest.fixture(scope="module")
def source(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    lines = (shared / "data/sst2/train_sentences.tsv").read_text().splitlines()[1:]
    for file in range(FILES):
        ids = range(file * ROWS_PER_FILE, (file + 1) * ROWS_PER_FILE)
        texts = [None if row % 97 == 0 else lines[row].split("\t")[0] for row in ids]
        pq.write_table(pa.table({"id": ids, "text": texts}), folder / f"{file:02}.parquet")
    return folder


@pytest.fixture(scope="module")
def expected(emb_gam, learned, source, tmp_path_factory):
    out = tmp_path_factory.mktemp("expected") / "answers.parquet"
    flags = ["--config", learned, "--input", source, "--keep", "id", "--output", out]
    subprocess.run([emb_gam, "classify", *flags], check=True)
    return pq.read_table(out).to_pylist()


def answers_despite_a_kill(command, environment, source, target):
    """Runs the job, with one of its two workers killed in the middle of the input."""
    notes = target.parent / "notes"
    notes.mkdir()
    doom = {
        "PYTHONPATH": str(Path(__file__).with_name("doomed_worker")),
        "WORKER_NOTES": str(notes),
        "DOOMED_TEXT": pq.read_table(source)["text"][FILES * ROWS_PER_FILE // 2].as_py(),
    }
    job = psutil.Popen(command, env=os.environ | environment | doom, cwd=target.parent)
    try:
        assert job.wait(600) == 0
    finally:
        if job.poll() is None:
            for process in [*job.children(recursive=True), job]:
                process.kill()
    assert len(list(notes.glob("*.killed"))) == 1
    return pq.read_table(target).sort_by("id").to_pylist()


def test_ray_loses_no_row(learned, source, expected, tmp_path):
    # Without this file Ray asks cloud metadata servers where it runs, even with its statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    caches = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    environment = {
        "HOME": str(tmp_path),
        "XDG_CACHE_HOME": str(caches),
        "HF_HOME": os.environ.get("HF_HOME", str(caches / "huggingface")),
        "RAY_ADDRESS": "local",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this keeps it on loopback
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    target = tmp_path / "answers"
    command = [sys.executable, EXAMPLES / "ray_data.py", learned, source, target]
    command.append(f"--block-rows={ROWS_PER_FILE // 2}")
    assert answers_despite_a_kill(command, environment, source, target) == expected


def test_spark_loses_no_row(learned, source, expected, tmp_path):
    environment = {
        "SPARK_HOME": str(Path(pyspark.__file__).parent),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
    }
    settings = ["ui.enabled=false", "driver.host=127.0.0.1", "sql.files.maxPartitionBytes=4m"]
    target = tmp_path / "answers"
    command = [environment["SPARK_HOME"] + "/bin/spark-submit", "--master", "local[2,4]"]
    command += [word for setting in settings for word in ["--conf", f"spark.{setting}"]]
    command += [EXAMPLES / "spark.py", learned, source, target]
    assert answers_despite_a_kill(command, environment, source, target) == expected
