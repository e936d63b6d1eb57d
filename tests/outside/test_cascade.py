"""SST-2's validation texts, from Python's gRPC through a router to a fallback process."""

import json
import math
import subprocess
from collections import Counter

import pytest
from routers import messages, two_processes, wait_until

AUDIT_SHARE = 0.5


@pytest.fixture(scope="module")
def validation(shared):
    return shared / "data/sst2/validation.tsv"


@pytest.fixture(scope="module")
def rows(validation):
    return [line.split("\t") for line in validation.read_text().splitlines()[1:]]


@pytest.fixture(scope="module")
def router(emb_gam, bert_fallback, sst2_model, sst2_dictionary, tmp_path_factory):
    folder, audit = tmp_path_factory.mktemp("cascade"), f"audit: {{ share: {AUDIT_SHARE} }}"
    with two_processes(emb_gam, bert_fallback, sst2_model, sst2_dictionary, folder, audit) as it:
        yield it


@pytest.fixture(scope="module")
def answers(router, rows):
    return router.classify([text for text, _ in rows]).predictions


def route(answer):
    return messages.Route.Name(answer.route).removeprefix("ROUTE_").lower()


def is_right(answer, row):
    return answer.label.lower() == row[1]


def test_the_cascade_is_accurate_and_the_dictionary_answers_its_share(answers, rows):
    assert len(answers) == len(rows) == 872
    routes = Counter(map(route, answers))
    assert set(routes) == {"dictionary", "fallback"}
    assert routes["dictionary"] / 872 >= 0.40
    assert sum(map(is_right, answers, rows)) / 872 >= 0.89


def test_the_metrics_count_what_the_responses_say(router, answers):
    for (name, label), count in Counter((route(a), a.label) for a in answers).items():
        assert router.metric("texts_total", route=name, label=label) == count
    assert router.metric("texts_total") == router.metric("confidence_count") == 872
    subprocess.run(["promtool", "check", "metrics"], input=router.page(), text=True, check=True)


def test_feedback_gives_each_routes_accuracy(router, answers, rows):
    pairs = list(zip(answers, rows, strict=True))
    outcomes = [messages.Outcome(receipt=answer.receipt, label=row[1]) for answer, row in pairs]
    router.stub.Feedback(messages.FeedbackRequest(outcomes=outcomes))
    for (name, right), count in Counter((route(a), is_right(a, row)) for a, row in pairs).items():
        assert router.metric("feedback_total", route=name, correct=str(right).lower()) == count


def test_the_live_curve_matches_eval(
    router, answers, validation, emb_gam, sst2_model, sst2_dictionary
):
    command = [emb_gam, "eval", "--dictionary", sst2_dictionary, "--data", validation, "--json"]

    def evaluated(*flags):
        return json.loads(subprocess.run([*command, *flags], capture_output=True).stdout)

    def live(name, threshold):
        return router.metric(f"curve_{name}_total", threshold=threshold)

    wait_until(lambda: router.metric("agreement_total") > 871.99, "the audits are in")
    for threshold in ["0", "0.6", "0.8", "0.9", "0.95", "0.99"]:
        coverage = evaluated("--threshold", threshold)["coverage"]
        assert live("texts", threshold) == round(872 * coverage)

    with_model = evaluated("--model", sst2_model, "--threshold", "0.9")
    in_force = round(872 * with_model["disagreement"])
    overall = round(872 * (1 - with_model["dictionary_agreement"]))
    # Below the threshold every text has both answers; above it, the audits are a sample.
    assert live("disagreements", "0") - live("disagreements", "0.9") == pytest.approx(
        overall - in_force
    )
    deviation = math.sqrt(in_force * (1 - AUDIT_SHARE) / AUDIT_SHARE)
    assert abs(live("disagreements", "0.9") - in_force) <= 4 * deviation
