"""Speed and memory of batch jobs, each as a ratio within one run, for docs/performance.md.

pip install . polars
python scripts/batch_figures.py --dictionary sst2.egam --texts traffic.txt
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import polars as pl

import embgam

SHORT_ROWS = 300_000


def write_table(texts: pl.Series, rows: int, path: Path) -> None:
    """Repeats the texts, with an id and a label for each row."""
    block = pl.LazyFrame({"text": texts.gather(pl.int_range(SHORT_ROWS, eager=True) % len(texts))})
    table = pl.concat([block] * (rows // SHORT_ROWS)).with_row_index("id")
    table.with_columns(label=pl.col("id") % 2).sink_parquet(path, compression="snappy")


def seconds(command: list[str | Path]) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - started


def peak_megabytes(command: list[str | Path]) -> float:
    """By GNU time, since a child's own count starts at the size of the process that forked it."""
    done = subprocess.run(["time", "-f", "%M", *command], check=True, capture_output=True)
    return int(done.stderr.split()[-1]) * 1024 / 1e6


def show(what: str, ratios: list[float]) -> None:
    print(f"{what}: {statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dictionary", type=Path, required=True, help="of two classes")
    parser.add_argument("--texts", type=Path, required=True, help="one a line")
    parser.add_argument("--program", type=Path, default=Path("target/release/emb-gam"))
    parser.add_argument("--timed-rows", type=int, default=3_000_000)
    parser.add_argument("--long-rows", type=int, default=30_000_000, help="0 leaves memory out")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    texts = pl.Series(args.texts.read_text().splitlines()[:SHORT_ROWS])
    with tempfile.TemporaryDirectory() as scratch:
        short, timed, long = (
            Path(scratch, f"{name}.parquet") for name in ["short", "timed", "long"]
        )
        config = Path(scratch, "router.yaml")
        config.write_text(f"dictionary: {args.dictionary.resolve()}\nthreshold: 0\n")
        source = ["--dictionary", args.dictionary]
        classify = [args.program, "classify", *source, "--keep", "id"]
        classify += ["--output", Path(scratch, "out.parquet"), "--input"]
        write_table(texts, SHORT_ROWS, short)
        write_table(texts, args.timed_rows, timed)

        warnings.filterwarnings("ignore", "the cascade is not certified")
        cascade, column = embgam.Cascade.load(config), pl.read_parquet(timed)["text"]
        bench = [args.program, "bench", "--in-process", *source, "--data", short, "--json"]
        rounds = []
        for _ in range(args.rounds):
            [run] = json.loads(subprocess.check_output([*bench, "--seconds", "3"]))["runs"]
            shell = len(column) / seconds([*classify, timed])
            started = time.perf_counter()
            cascade.classify(column).to_polars()
            python = len(column) / (time.perf_counter() - started)
            rounds.append((run["texts_per_second"], shell, python))
            print("texts a second in bench, classify and Python:", *map(round, rounds[-1]))
        show("Parquet to Parquet, over one thread", [shell / one for one, shell, _ in rounds])
        show("a Polars column, over the command", [python / shell for _, shell, python in rounds])

        if args.long_rows:
            write_table(texts, args.long_rows, long)
            for command in [classify, [args.program, "eval", *source, "--data"]]:
                low, high = (peak_megabytes([*command, table]) for table in [short, long])
                print(
                    f"peak memory of {command[1]}: {high / low:.2f}x ({low:.0f} and {high:.0f} MB)"
                )


if __name__ == "__main__":
    main()
