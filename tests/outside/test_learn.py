"""A new user's path, on the real model and on sentences that it was not trained on."""

import json
import sys

from conftest import ROOT
from routers import Router, messages, server

sys.path.append(str(ROOT))
from scripts.benchmark import files
from scripts.student import faithfulness
from scripts.student.work import Work, read_texts


def further_texts(shared, count):
    return read_texts(shared / "data/imdb_sentences/validation.txt")[:count]


def test_the_served_cascade_keeps_its_budget_on_further_texts(emb_gam, learn, shared, tmp_path):
    listen = {"grpc": "127.0.0.1:0", "http": "127.0.0.1:0"}
    config = tmp_path / "router.yaml"
    config.write_text(json.dumps(files.learned(learn()) | {"listen": listen}))
    texts = further_texts(shared, 2000)
    with server([emb_gam, "serve", "--config", config], tmp_path / "log") as addresses:
        router = Router(addresses)
        answers = router.classify(texts).predictions
        teachers = router.classify(texts, min_threshold=1).predictions
        assert router.metric("certified") == 1
    assert {answer.route for answer in teachers} == {messages.ROUTE_FALLBACK}
    assert sum(answer.route != messages.ROUTE_FALLBACK for answer in answers) > 0.25 * len(texts)
    assert sum(a.label != b.label for a, b in zip(answers, teachers, strict=True)) <= 40


def test_the_students_strongest_words_matter_more_than_others(
    emb_gam, learned, shared, sst2_model, tmp_path
):
    work = Work(tmp_path, sst2_model, emb_gam)
    strongest, random = faithfulness.measure(work, learned, further_texts(shared, 400), [2])
    assert strongest["margin lost"] > 3 * random["margin lost"]
    assert strongest["teacher changes"] > 1.5 * random["teacher changes"]
