"""Classify a folder of Parquet with Spark's mapInArrow.

pip install . pyspark pyarrow pandas
spark-submit --master 'local[2,4]' examples/spark.py router.yaml INPUT_FOLDER OUTPUT_FOLDER

That is two workers on this machine, and four attempts for a task whose worker dies. On a cluster,
every node needs the YAML's folder at the same path.
"""

import sys
from collections.abc import Iterable, Iterator

import pyarrow as pa
from pyspark.sql import SparkSession

import embgam

config, source, target = sys.argv[1:]
# Each task gets its pickle, which a worker loads once.
cascade = embgam.Cascade.load(config, threads=1)


def classify(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        answers = cascade.classify(batch["text"]).to_arrow()
        yield from answers.add_column(0, "id", batch["id"]).to_batches()


spark = SparkSession.builder.getOrCreate()
rows = spark.read.parquet(source).select("id", "text")
id_type = rows.schema["id"].dataType.simpleString()
answers = rows.mapInArrow(classify, f"id {id_type}, label string, confidence float, route string")
answers.write.parquet(target)
