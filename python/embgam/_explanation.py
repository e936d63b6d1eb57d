"""Why a text got its label."""

import json
from dataclasses import dataclass, field
from html import escape
from typing import Any

# Dark letters on these read well in a light notebook and in a dark one.
_FOR, _AGAINST = "#9ecbff", "#ffc48a"
_SMALLEST_SHOWN = 0.005


@dataclass(frozen=True)
class Reason:
    """A phrase, which is `text[start:end]`, and its share of all the evidence."""

    text: str
    share: float
    """Above zero for the label, and below zero against it."""
    start: int
    end: int


@dataclass(frozen=True)
class Explanation:
    text: str
    label: str
    """What the reasons speak for or against."""
    reasons: tuple[Reason, ...]
    """Strongest first. No two overlap."""
    other_words: float
    before_reading: float
    details: dict[str, Any] = field(repr=False)
    """What `emb-gam classify --explain --json` prints, with offsets in UTF-8 bytes."""

    def _repr_html_(self) -> str:
        marked, done = [], 0
        for reason in sorted(self.reasons, key=lambda reason: reason.start):
            start = max(reason.start, done)
            style = f"color:#111;background:{_FOR if reason.share > 0 else _AGAINST}"
            marked.append(_text(self.text[done:start]))
            marked.append(f'<mark style="{style}">{_text(self.text[start : reason.end])}</mark>')
            done = max(reason.end, done)
        marked.append(_text(self.text[done:]))
        shares = [(reason.share, f"“{reason.text}”") for reason in self.reasons]
        shares.append((self.other_words, "the other words"))
        shares.append((self.before_reading, "the leaning before any word"))
        rows = "".join(
            f"<tr><td>{abs(share):.0%}</td>"
            f"<td>{'for' if share > 0 else 'against'} {_text(self.label)}</td>"
            f'<td style="text-align:left">{_text(what)}</td></tr>'
            for share, what in shares
            if abs(share) >= _SMALLEST_SHOWN
        )
        return as_block(
            f'<p style="white-space:pre-wrap">{"".join(marked)}</p><table>{rows}</table>'
        )


def _text(text: str) -> str:
    return f"<bdi>{escape(text)}</bdi>"


def as_block(html: str) -> str:
    """Keeps a notebook from reading the dollar signs in a text as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def parse(text: str, answer: str) -> Explanation | None:
    """`None` if whoever answered cannot say why."""
    details = json.loads(answer)
    if "reasons" not in details:
        return None
    found, encoded = details["reasons"], text.encode()

    def index(offset: int) -> int:
        return len(encoded[:offset].decode())

    reasons = tuple(
        Reason(one["text"], one["share"], index(one["start"]), index(one["end"]))
        for one in found["phrases"]
    )
    label = details.get("importances_toward", details["label"])
    return Explanation(text, label, reasons, found["other_words"], found["before_reading"], details)
