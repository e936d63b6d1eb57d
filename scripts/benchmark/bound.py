"""How many texts a second the fallback's int8 matrix products would allow, with all else free."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import transformers

from .contenders import Figures, Measure
from .engines import CORES

TOKENS = 192
RUNS = 32


@dataclass
class Shape:
    width: int
    expanded: int
    layers: int
    lengths: list[int]

    @classmethod
    def of(cls, model: str, texts: list[str]) -> "Shape":
        config = transformers.AutoConfig.from_pretrained(model)
        expanded = getattr(config, "intermediate_size", None) or config.hidden_dim
        tokens = transformers.AutoTokenizer.from_pretrained(model)(texts, truncation=True)
        lengths = [len(ids) for ids in tokens["input_ids"]]
        return cls(config.hidden_size, expanded, config.num_hidden_layers, lengths)

    def layer_products(self) -> int:
        return 4 * self.width**2 + 2 * self.width * self.expanded

    def products_per_text(self) -> float:
        """Only those that are done: in the last layer, later tokens give just keys and values."""
        tokens, keys_values = float(np.mean(self.lengths)), 2 * self.width**2
        last_layer = self.layer_products() + (tokens - 1) * keys_values
        return (self.layers - 1) * tokens * self.layer_products() + last_layer

    def attention_per_text(self) -> float:
        pairs = [(self.layers - 1) * tokens**2 + tokens for tokens in self.lengths]
        return 2 * self.width * float(np.mean(pairs))


def products_alone(shape: Shape, built: Path) -> Measure:
    """The faster of ONNX Runtime's kernel and our own, each on every core."""
    session = products_session(shape)
    inputs = {
        f"in{size}": np.random.default_rng(0).integers(256, size=(TOKENS, size), dtype=np.uint8)
        for size in (shape.width, shape.expanded)
    }
    own = [built / "examples/products", shape.width, shape.expanded, shape.layers]

    def measure() -> Figures:
        started = time.perf_counter()
        with ThreadPoolExecutor(CORES) as pool:
            list(pool.map(lambda _: session.run(None, inputs) and None, range(CORES * RUNS)))
        done = CORES * RUNS * TOKENS * shape.layers * shape.layer_products()
        rates = {
            "ONNX Runtime's kernel": done / (time.perf_counter() - started),
            "our kernel": float(subprocess.check_output([str(part) for part in own])),
        }
        kernel = max(rates, key=lambda name: rates[name])
        return {"texts_per_second": rates[kernel] / shape.products_per_text(), "setting": kernel}

    return measure


def products_session(shape: Shape) -> onnxruntime.InferenceSession:
    make, kinds, random = onnx.helper, onnx.TensorProto, np.random.default_rng(0)
    width, expanded = shape.width, shape.expanded
    sizes = [(width, 3 * width), (width, width), (width, expanded), (expanded, width)]
    nodes, weights, outputs = [], [], []
    for index, size in enumerate(sizes * shape.layers):
        values = random.integers(-63, 64, size=size, dtype=np.int8)
        weights.append(onnx.numpy_helper.from_array(values, f"w{index}"))
        nodes.append(make.make_node("MatMulInteger", [f"in{size[0]}", f"w{index}"], [f"p{index}"]))
        # One row of each product is enough to keep it from being optimised away.
        nodes.append(make.make_node("Gather", [f"p{index}", "first"], [f"out{index}"]))
        outputs.append(make.make_tensor_value_info(f"out{index}", kinds.INT32, None))
    weights.append(onnx.numpy_helper.from_array(np.array(0), "first"))
    inputs = [
        make.make_tensor_value_info(f"in{size}", kinds.UINT8, [TOKENS, size])
        for size in {width, expanded}
    ]
    graph = make.make_graph(nodes, "products", inputs, outputs, weights)
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)
