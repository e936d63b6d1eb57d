"""The comparison as Markdown tables and as a plot."""

from collections.abc import Iterable
from pathlib import Path

from .contenders import Figures

TRANSFORMER_PEERS = {
    "pipeline": "transformers pipeline",
    "onnxruntime-fp32": "onnxruntime, fp32",
    "openvino": "OpenVINO",
    "onnxruntime-int8": "onnxruntime, dynamic int8",
}
PLOTTED = TRANSFORMER_PEERS | {
    "fallback": "emb-gam, transformer alone",
    "cascade-1%": "emb-gam, cascade at 1%",
    "cascade": "emb-gam, cascade at 2%",
}
NAMES = PLOTTED | {
    "fallback-one-caller": "transformer alone, one caller of 256",
    "fallback-64-callers": "transformer alone, 64 callers of 1",
    "cascade-one-caller": "cascade at 2%, one caller of 256",
    "cascade-64-callers": "cascade at 2%, 64 callers of 1",
    "products": "int8 matrix products alone",
    "student": "student alone",
    "smallest-student": "smallest student alone",
    "fasttext": "fastText",
    "dictionary": "dictionary in process, one thread",
    "dictionary-grpc": "dictionary through gRPC",
}


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def speeds(results: dict[str, Figures]) -> str:
    def row(name: str) -> list[str]:
        found = results[name]
        accuracy, coverage = (found.get(key) for key in ("accuracy", "coverage"))
        return [
            NAMES[name],
            f"{found['texts_per_second']:,.0f}",
            f"{min(found['rounds']):,.0f}–{max(found['rounds']):,.0f}",
            f"{accuracy:.2%}" if accuracy else "",
            f"{coverage:.0%}" if coverage else "",
            f"{found['memory_bytes'] / 1e6:,.0f}" if "memory_bytes" in found else "",
            found.get("setting", ""),
        ]

    header = ["contender", "texts/s", "range", "same label", "coverage", "peak MB", "setting"]
    return table(header, (row(name) for name in NAMES if name in results))


def ratios(results: dict[str, Figures]) -> str:
    peers = [name for name in TRANSFORMER_PEERS if name in results]
    fastest = max(peers, key=lambda name: results[name]["texts_per_second"], default="")
    pairs = dict.fromkeys(
        [
            ("cascade", "pipeline"),
            ("cascade", fastest),
            ("fallback", "pipeline"),
            ("fallback", fastest),
            ("fallback", "products"),
            ("fallback-64-callers", "fallback-one-caller"),
            ("cascade-64-callers", "cascade-one-caller"),
            ("smallest-student", "fallback"),
            ("dictionary", "fasttext"),
            ("dictionary-grpc", "dictionary"),
        ]
    )
    compared = [("texts_per_second", "speed", *pair) for pair in pairs]
    compared.append(("memory_bytes", "memory", "cascade", "pipeline"))
    rows = (
        [what, NAMES[ours], NAMES[other], f"{results[ours][key] / results[other][key]:.2f}×"]
        for key, what, ours, other in compared
        if ours in results and other in results
    )
    return table(["figure", "of", "over", "ratio"], rows)


def plot(results: dict[str, Figures], path: Path) -> None:
    from matplotlib.figure import Figure

    names = [name for name in PLOTTED if name in results]
    names.sort(key=lambda name: results[name]["texts_per_second"])
    speeds = [results[name]["texts_per_second"] for name in names]
    colours = ["#9aa5b1" if name in TRANSFORMER_PEERS else "#1f6feb" for name in names]
    figure = Figure(figsize=(8, 3), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh([PLOTTED[name] for name in names], speeds, color=colours)
    accuracies = (results[name]["accuracy"] for name in names)
    captions = [f"{s:,.0f}  ({a:.1%} same label)" for s, a in zip(speeds, accuracies, strict=True)]
    axes.bar_label(bars, captions, padding=4)
    axes.set(xlabel="texts per second", xlim=(0, 1.35 * max(speeds)))
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
