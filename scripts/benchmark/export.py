"""The standard PyTorch export that the ONNX peers run, in fp32 and dynamic int8."""

import sys
from pathlib import Path

import torch
import transformers
from onnxruntime.quantization import quantize_dynamic


def main() -> None:
    name, out = sys.argv[1], Path(sys.argv[2])
    kind = transformers.AutoModelForSequenceClassification
    model = kind.from_pretrained(name, attn_implementation="eager").eval()
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(out)
    labels = [label for _, label in sorted(model.config.id2label.items())]
    (out / "labels.txt").write_text("\n".join(labels))
    inputs, mask = ["input_ids", "attention_mask"], torch.tensor([[1, 1, 1], [1, 1, 0]])
    torch.onnx.export(
        model,
        (mask * 5, mask),
        out / "fp32.onnx",
        input_names=inputs,
        output_names=["logits"],
        dynamic_axes={name: {0: "texts", 1: "tokens"} for name in inputs},
        dynamo=False,
    )
    quantize_dynamic(out / "fp32.onnx", out / "int8.onnx")


if __name__ == "__main__":
    main()
