"""Classify a folder of Parquet with Ray Data: two workers, with one cascade each.

pip install . 'ray[data]'
python examples/ray_data.py router.yaml INPUT_FOLDER OUTPUT_FOLDER

It starts a cluster on this machine, unless RAY_ADDRESS names one. Every node needs the YAML's
folder at the same path. Ray restarts a worker that dies, and runs its batches again.
"""

import argparse
import os

import pyarrow as pa
import ray

import embgam

WORKERS = 2


class Classify:
    def __init__(self, cascade: embgam.Cascade) -> None:
        self.cascade = cascade

    def __call__(self, batch: pa.Table) -> pa.Table:
        answers = self.cascade.classify(batch["text"]).to_arrow()
        return answers.add_column(0, "id", batch["id"])


parser = argparse.ArgumentParser()
for path in ["config", "source", "target"]:
    parser.add_argument(path, type=os.path.abspath)
parser.add_argument("--block-rows", type=int, default=50_000, help="a worker's share at a time")
args = parser.parse_args()

ray.init(include_dashboard=False)
rows = ray.data.read_parquet(args.source).select_columns(["id", "text"])
# Ray's own blocks have 128 MB, which is hours of work for a transformer on one core.
rows = rows.repartition(target_num_rows_per_block=args.block_rows)
answers = rows.map_batches(
    Classify,
    fn_constructor_args=[embgam.Cascade.load(args.config, threads=1)],
    batch_format="pyarrow",
    compute=ray.data.ActorPoolStrategy(size=WORKERS),
    # Even on two cores, this leaves one to the tasks that read and write.
    num_cpus=0.5,
)
answers.write_parquet(args.target)
