"""Small random checkpoints of each family, written by transformers, and what it answers on them.

python -m scripts.families.tiny    # rewrites the fixtures that `cargo test` compares with
"""

import io
import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import sentencepiece
import tokenizers
import torch
import transformers

from ..benchmark.files import ROOT

FIXTURES = ROOT / "tests/fixtures/checkpoints"
CORPUS = (ROOT / "bert-fallback/src/inference/probes.txt").read_text(encoding="utf-8").splitlines()
ENGLISH = [line for line in CORPUS if line.isascii()]
BRACKETED = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]"]
ANGLED = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
ODD_TEXTS = [
    "Not bad, but the ending is too long.",
    "",
    "  Two  spaces,\ta tab\r\nand\u00a0hidden\u200bones ",
    "CAFÉ, ﬁne cafe\u0301 — “好看” 😴 \x00",
    "[SEP] a [MASK] </s> <s> <mask> [PAD] <pad> b",
    "a warm and funny story . " * 12 + "the worst " * 300,
]


@dataclass
class Tiny:
    model_type: str
    vocabulary: str
    settings: dict[str, Any] = field(default_factory=dict)
    stored_as: str = "safetensors"


DEBERTA_V3 = {
    "relative_attention": True,
    "position_biased_input": False,
    "pos_att_type": "p2c|c2p",
    "share_att_key": True,
    "position_buckets": 16,
    "norm_rel_ebd": "layer_norm",
}
MODERNBERT = {"num_hidden_layers": 3, "local_attention": 12, "global_attn_every_n_layers": 2}
MULTI_LABEL = {"problem_type": "multi_label_classification"}
STORED = {
    "multi-label": Tiny("bert", "words", MULTI_LABEL, "bin"),
    "one-logit": Tiny("roberta", "bytes", {"id2label": {0: "toxic"}}, "old bin"),
    "electra": Tiny("electra", "words", {"embedding_size": 8}, "shards"),
    "mpnet": Tiny("mpnet", "words"),
    "camembert": Tiny("camembert", "pieces", stored_as="compiled"),
    "deberta-v3": Tiny("deberta-v2", "pieces", DEBERTA_V3),
    "modernbert": Tiny("modernbert", "whole", MODERNBERT | {"classifier_pooling": "mean"}),
}


def write_pieces(model_type: str, folder: Path, normalizes: bool) -> None:
    is_deberta, model = model_type == "deberta-v2", io.BytesIO()
    roles = {"pad": "[PAD]", "bos": "[CLS]", "eos": "[SEP]", "unk": "[UNK]"} if is_deberta else {}
    special: dict[str, Any] = {f"{role}_piece": piece for role, piece in roles.items()}
    special |= {f"{role}_id": number for number, role in enumerate(roles)}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(ENGLISH),
        model_writer=model,
        vocab_size=160,
        normalization_rule_name="nmt_nfkc" if normalizes else "identity",
        minloglevel=2,
        **special,
    )
    name = "spm.model" if is_deberta else "sentencepiece.bpe.model"
    (folder / name).write_bytes(model.getvalue())


def write_vocabulary(tiny: Tiny, folder: Path, normalizes: bool) -> None:
    """In the form from before tokenizer.json, where the family has one."""
    if tiny.vocabulary == "pieces":
        write_pieces(tiny.model_type, folder, normalizes)
    elif tiny.vocabulary == "words":
        words = tokenizers.BertWordPieceTokenizer(lowercase=False)
        special = [*ANGLED, "[UNK]"] if tiny.model_type == "mpnet" else BRACKETED
        words.train_from_iterator(ENGLISH, 200, special_tokens=special, show_progress=False)
        words.save_model(str(folder))
    else:
        pairs = tokenizers.ByteLevelBPETokenizer()
        special = ANGLED if tiny.vocabulary == "bytes" else BRACKETED
        pairs.train_from_iterator(ENGLISH, 300, special_tokens=special, show_progress=False)
        if tiny.vocabulary == "bytes":
            pairs.save_model(str(folder))
            return
        pairs.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
        pairs.save(str(folder / "tokenizer.json"), pretty=False)


def write_weights(model: Any, stored_as: str, folder: Path) -> None:
    if stored_as.endswith("bin"):
        # As a conversion from TensorFlow leaves them.
        tensors = {name: it.t().contiguous().t() for name, it in model.state_dict().items()}
        is_zip = stored_as == "bin"
        torch.save(tensors, folder / "pytorch_model.bin", _use_new_zipfile_serialization=is_zip)
        model.config.save_pretrained(folder)
    elif stored_as == "compiled":
        tensors = {f"_orig_mod.{name}": it for name, it in model.state_dict().items()}
        torch.save(tensors, folder / "pytorch_model.bin")
        model.config.save_pretrained(folder)
    else:
        model.save_pretrained(folder, max_shard_size="20KB" if stored_as == "shards" else "1GB")


def write(tiny: Tiny, folder: Path, tokens: int = 64, normalizes: bool = False) -> Any:
    """Returns the model. With `normalizes`, SentencePiece has its usual map, of 240 KB."""
    folder.mkdir(parents=True, exist_ok=True)
    write_vocabulary(tiny, folder, normalizes)
    counts_from_two = tiny.model_type in ("roberta", "xlm-roberta", "camembert", "mpnet")
    settings: dict[str, Any] = {
        "hidden_size": 16,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 24,
        "max_position_embeddings": tokens + 2 * counts_from_two,
        "id2label": {0: "toxic", 1: "threat", 2: "spam"},
        "pad_token_id": int(counts_from_two),
        **{f"{role}_token_id": None for role in ("bos", "eos", "cls", "sep")},
    }
    config = transformers.AutoConfig.for_model(tiny.model_type, **settings | tiny.settings)
    config.save_pretrained(folder)
    config.vocab_size = len(transformers.AutoTokenizer.from_pretrained(folder)) + 8
    torch.manual_seed(0)
    kind = transformers.AutoModelForSequenceClassification
    model = kind.from_config(config, attn_implementation="eager").eval()
    for weight in model.parameters():
        weight.data += 0.3 * torch.randn_like(weight)
    write_weights(model, tiny.stored_as, folder)
    return model


def answer(model: Any, tokenizer: Any, text: str, tokens: int) -> dict[str, Any]:
    """One logit is given as our two classes, and its gradient is toward the chosen one."""
    ids = tokenizer(text, truncation=True, max_length=tokens)["input_ids"]
    seen: list[torch.Tensor] = []
    hooks = [
        model.get_input_embeddings().register_forward_hook(lambda *call: seen.append(call[2])),
        model.base_model.register_forward_hook(lambda *call: seen.append(call[2][0])),
    ]
    logits = model(input_ids=torch.tensor([ids])).logits[0]
    for hook in hooks:
        hook.remove()
    words, hidden = seen
    (gradient,) = torch.autograd.grad(logits.max() if len(logits) > 1 else logits.abs(), words)
    found = {
        "logits": logits if len(logits) > 1 else torch.cat([logits * 0, logits]),
        "mean_hidden": hidden[0].mean(0),
        "gradient_dot": (gradient * words).sum(-1)[0],
    }
    rounded = {key: [round(one, 6) for one in values.tolist()] for key, values in found.items()}
    return {"text": text, "ids": ids, **rounded}


def main() -> None:
    shutil.rmtree(FIXTURES, ignore_errors=True)
    for name, tiny in STORED.items():
        model = write(tiny, FIXTURES / name)
        tokenizer = transformers.AutoTokenizer.from_pretrained(FIXTURES / name)
        rows = [json.dumps(answer(model, tokenizer, text, 64)) + "\n" for text in ODD_TEXTS]
        (FIXTURES / f"{name}.jsonl").write_text("".join(rows))


if __name__ == "__main__":
    main()
