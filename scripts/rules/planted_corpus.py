"""Synthetic clinical notes, labelled by a planted rule as in the UNRAVEL paper.

A note is septic if it affirms an infection and at least two signs of inflammation. Terms and
irrelevant findings share the same sentence frames and are negated alike, so neither the frames nor
the number of negations give the label away.
"""

import random
from dataclasses import dataclass

INFECTIONS = ["pneumonia", "empyema", "meningitis", "endocarditis", "infection"]
SIGNS = ["fever", "hypothermia", "leukocytosis", "tachycardia", "tachypnea", "hyperglycemia"]
IRRELEVANT = (
    "rash cough nausea insomnia anxiety bruising dizziness arthritis headache fatigue itching "
    "tremor anemia asthma eczema obesity swelling cramps"
).split()
NEGATIONS = ["no", "without", "denies", "not"]

# The same frame affirmed and negated; {} is the finding.
FRAMES = [
    ("exam shows {}", "exam shows no {}"),
    ("signs of {}", "no signs of {}"),
    ("admitted with {}", "admitted without {}"),
    ("family reports {}", "family denies {}"),
    ("{} was seen", "{} was not seen"),
    ("some {} today", "no {} today"),
]
NEGATED_SHARE = 0.3
INFECTED_SHARE = 0.9
SIGN_COUNTS = [1, 2, 2, 3, 3, 3, 4, 4]


@dataclass(frozen=True)
class Note:
    words: list[str]
    # For each word: is it an infection, a sign, or the negation of one?
    planted: list[bool]
    # The findings that are not negated.
    affirmed: set[str]
    label: str


def write_note(rng: random.Random, fillers: int) -> Note:
    # Some notes lack a part of the rule, so that negations alone do not decide the label.
    infections = rng.sample(INFECTIONS, rng.random() < INFECTED_SHARE)
    terms = infections + rng.sample(SIGNS, rng.choice(SIGN_COUNTS))
    findings = terms + rng.sample(IRRELEVANT, fillers)
    rng.shuffle(findings)
    words: list[str] = []
    planted: list[bool] = []
    affirmed: set[str] = set()
    for finding in findings:
        is_negated = rng.random() < NEGATED_SHARE
        sentence = [*rng.choice(FRAMES)[is_negated].format(finding).split(), "."]
        words += sentence
        planted += [finding in terms and word in (finding, *NEGATIONS) for word in sentence]
        if not is_negated:
            affirmed.add(finding)
    is_septic = not affirmed.isdisjoint(INFECTIONS) and len(affirmed.intersection(SIGNS)) >= 2
    return Note(words, planted, affirmed, "septic" if is_septic else "other")


def write_notes(count: int, fillers: int, seed: int) -> list[Note]:
    """All different, so that no slice of them shares a note with another."""
    rng = random.Random(seed)
    notes: dict[tuple[str, ...], Note] = {}
    while len(notes) < count:
        note = write_note(rng, fillers)
        notes[tuple(note.words)] = note
    return list(notes.values())
