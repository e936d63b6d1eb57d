"""A Python function as the teacher of `learn`, `classify` and `Cascade`."""

import os
import pickle
import random
import signal
import threading
import time
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import embgam
from scripts.families.tiny import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore:the cascade is certified for")
CUES = {"billing": ["invoice", "refund", "charge"], "delivery": ["parcel", "courier", "late"]}
WORDS = [one + other for one in "ba ko mi su te ra".split() for other in "n l m t k r s d".split()]
QUICK = {"embedder": FIXTURES / "electra", "max_disagreement": 0.05}


def tickets(count, seed=0):
    dice, cues = random.Random(seed), sum(CUES.values(), [])
    return [" ".join([*dice.sample(WORDS, 5), dice.choice(cues)]) for _ in range(count)]


def queue(texts):
    """Any last word that is no cue is a label of its own."""
    ends = [text.split()[-1] for text in texts]
    return [next((name for name, cues in CUES.items() if end in cues), end) for end in ends]


class Service:
    """Counts what it answers, and does `trouble` once it has answered `lasts` texts."""

    def __init__(self, lasts=None, trouble=None, answer=queue):
        self.lasts, self.trouble, self.answer, self.asked = lasts, trouble, answer, Counter()

    def __call__(self, texts):
        assert threading.current_thread() is threading.main_thread()
        if self.lasts is not None and self.asked.total() >= self.lasts:
            self.lasts = None
            self.trouble()
        self.asked.update(texts)
        return self.answer(texts)


def outage():
    raise ConnectionError("the service is down")


def ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(60)


TROUBLES = [(outage, ConnectionError), (ctrl_c, KeyboardInterrupt)]


def labels_of(answers):
    return [answer.label for answer in answers]


def share_differing(answers, expected):
    return np.mean(np.array(labels_of(answers)) != np.array(expected))


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("function")
    settings = QUICK | {"no_student": True, "cache_dir": folder}
    embgam.learn(tickets(800), folder / "router.yaml", teacher=queue, **settings)
    return folder / "router.yaml"


def test_a_scikit_learn_model_teaches_a_cascade(tmp_path):
    texts, further, config = tickets(800), tickets(300, seed=1), tmp_path / "router.yaml"
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, queue(texts))
    (tmp_path / "texts.csv").write_text("\n".join(["text", *texts]))
    settings = QUICK | {"no_student": True, "cache_dir": tmp_path}
    outcome = embgam.learn(tmp_path / "texts.csv", config, teacher=model, **settings)
    assert outcome["coverage"] > 0.5
    cascade = pickle.loads(pickle.dumps(embgam.Cascade.load(config, teacher=model.predict_proba)))
    assert cascade.labels == ["billing", "delivery"]
    assert share_differing(cascade.classify(further), model.predict(further)) <= 0.05
    answers = cascade.classify(further, threshold=1, explain=True)
    assert {answer.route for answer in answers} == {"fallback"}
    got = [list(answer.probabilities.values()) for answer in answers]
    np.testing.assert_allclose(got, model.predict_proba(further), atol=1e-6)
    assert embgam.Cascade.load(config).classify(further, threshold=1)[0].route == "abstained"


SHARES = {"billing": 0.25, "delivery": 0.75}


@pytest.mark.parametrize(
    "returned",
    [
        ["Delivery"],
        np.array(["delivery"]),
        pd.Series(["delivery"]),
        pl.Series(["delivery"]),
        [1],
        [0.75],
        np.array([[0.25, 0.75]]),
        torch.tensor([[0.25, 0.75]]),
        [SHARES],
        pd.DataFrame([SHARES])[["delivery", "billing"]],
        pl.DataFrame([SHARES]),
        [{"label": "delivery", "score": 0.75}],
        [[{"label": label, "score": share} for label, share in SHARES.items()]],
        [{"sequence": "a", "labels": ["delivery", "billing"], "scores": [0.75, 0.25]}],
    ],
)
def test_any_usual_form_of_answer_is_read(returned, config):
    (answer,) = embgam.Cascade.load(config, teacher=lambda _: returned).classify(["a"], threshold=1)
    assert answer.label == "delivery" and answer.confidence in (0.75, 1)


@pytest.mark.parametrize(
    "returned, cause",
    [
        ("billing", "a list of texts"),
        ([], "returned 0 answers"),
        ([[2.0, -1.0]], "softmax"),
        ([[0.5, 0.25, 0.25]], "3 probabilities"),
        ([["billing", "delivery"]], "one label"),
    ],
)
def test_a_wrong_answer_is_refused_by_name(returned, cause, config):
    with pytest.raises((TypeError, ValueError), match=cause):
        embgam.Cascade.load(config, teacher=lambda _: returned).classify(["a"], threshold=1)


def test_a_cascade_passes_on_a_new_label_and_a_missing_one(config):
    with pytest.warns(RuntimeWarning, match="certified for the function queue"):
        cascade = embgam.Cascade.load(config, teacher=lambda _: ["fraud", None])
    new, missing, absent = cascade.classify(["a", "b", None], threshold=1)
    assert new.probabilities == {"billing": 0, "delivery": 0, "fraud": 1} and new.label == "fraud"
    assert (missing.label, missing.route, absent.route) == (None, "unanswered", None)


def test_a_table_keeps_labels_that_show_late(tmp_path):
    rare = [f"What is {number}? odd{number % 12}" for number in range(24)]
    texts, service = tickets(3000) + rare, Service()
    answers = embgam.classify(texts, teacher=service, cache_dir=tmp_path, **QUICK)
    assert share_differing(answers, queue(texts)) <= 0.05
    assert service.asked.total() < 0.7 * len(texts) and max(service.asked.values()) == 1
    asked = [(text, it) for text, it in zip(texts, answers, strict=True) if it.route == "fallback"]
    assert [it.label for _, it in asked] == queue([text for text, _ in asked])
    assert all(it.probabilities[it.label] > 0.99 for _, it in asked)
    assert len({it.label for _, it in asked}) > 8


@pytest.mark.parametrize("trouble, exception", TROUBLES)
@pytest.mark.parametrize("job", ["learn", "classify"])
def test_an_exception_comes_through_and_loses_no_answer(job, trouble, exception, tmp_path):
    def run():
        settings = QUICK | {"teacher": service, "cache_dir": tmp_path}
        if job == "classify":
            return embgam.classify(tickets(800), **settings)
        return embgam.learn(tickets(800), tmp_path / "router.yaml", no_student=True, **settings)

    service = Service(150, trouble)
    with pytest.raises(exception):
        run()
    answered = service.asked.total()
    run()
    # A tenth is asked again, to see that the function is still the same.
    assert answered >= 150 and service.asked.total() - len(service.asked) == answered // 10


@pytest.mark.parametrize("trouble, exception", TROUBLES)
def test_a_cascade_does_not_ask_again_after_an_exception(trouble, exception, config):
    service, texts = Service(100, trouble), tickets(300, seed=3)
    cascade = embgam.Cascade.load(config, teacher=service)
    with pytest.raises(exception):
        cascade.classify(texts, threshold=1)
    assert labels_of(cascade.classify(texts, threshold=1)) == queue(texts)
    assert service.asked == Counter(texts)


def test_a_generator_that_raises_loses_none_of_its_batch(tmp_path):
    def one_by_one(texts):
        for text in texts:
            yield service([text])[0]

    service, texts = Service(30, outage), tickets(50)
    with pytest.raises(ConnectionError):
        embgam.classify(texts, teacher=one_by_one, cache_dir=tmp_path, **QUICK)
    answers = embgam.classify(texts, teacher=one_by_one, cache_dir=tmp_path, **QUICK)
    assert labels_of(answers) == queue(texts) and service.asked.total() == 50 + 8


@pytest.mark.parametrize("lasts", [None, 64])
def test_a_changed_function_of_the_same_name_gets_no_old_answers(lasts, tmp_path):
    texts, settings = tickets(90), QUICK | {"cache_dir": tmp_path}
    try:
        embgam.classify(texts, teacher=Service(lasts, outage), **settings)
    except ConnectionError:
        assert lasts
    changed = Service(answer=lambda texts: ["other"] * len(texts))
    assert labels_of(embgam.classify(texts, teacher=changed, **settings)) == ["other"] * 90


def test_nothing_is_asked_before_a_refusal(tmp_path):
    service, config = Service(), tmp_path / "router.yaml"
    for texts, settings, cause in [
        (tickets(20), {}, "texts"),
        (tickets(800), {"max_calls": 9}, "max_calls"),
    ]:
        with pytest.raises(embgam.Error, match=cause):
            embgam.learn(texts, config, teacher=service, cache_dir=tmp_path, **settings)
    config.write_text("fallback: {model: org/name}")
    with pytest.raises(embgam.Error, match="has a teacher"):
        embgam.learn(tickets(800), config, teacher=service, cache_dir=tmp_path)
    assert not service.asked
