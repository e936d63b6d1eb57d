"""The dashboard and the rules on a real Prometheus, which scrapes a router and its fallback.

The servers run the Kubernetes manifests' commands and configuration, moved to loopback.
"""

import json
import os
import re
import subprocess
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml
from conftest import ROOT
from routers import wait_until

DEPLOY = ROOT / "deploy"
PANELS = json.loads((DEPLOY / "grafana/dashboards/emb-gam.json").read_text())["panels"]
VARIABLES = {"namespace": ".*", "classifier": "default", "window": "1h", "__rate_interval": "1h"}
TEXTS, BATCH = 400, 50
STUDENT_THRESHOLD = 0.98  # a point of the live curve, and stricter than the certified one
ANY_PORT = "127.0.0.1:0"


class Process:
    def __init__(self, stack, log, command):
        self.log = log
        self.process = subprocess.Popen(command, stderr=stack.enter_context(log.open("w")))
        stack.callback(self.process.wait)
        stack.callback(self.process.kill)

    def logged(self, pattern):
        def find():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(pattern, self.log.read_text())

        return wait_until(find, f"{pattern} is in {self.log}")[1]

    def address(self, protocol):
        return self.logged(rf"{protocol} on http://([\d.:]+)")


def container(role):
    deployment = next(yaml.safe_load_all((DEPLOY / f"kubernetes/{role}.yaml").read_text()))
    return deployment["spec"]["template"]["spec"]["containers"][0]


def start_fallback(stack, folder, program, model):
    words = [word.replace("$(MODEL)", model) for word in container("fallback")["command"][1:]]
    words = [re.sub(r"0\.0\.0\.0:\d+", ANY_PORT, word) for word in words]
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    return Process(stack, folder / "fallback.log", [*one_core, program, *words])


def start_router(stack, folder, program, dictionary, learned, fallback):
    tiers = yaml.safe_load(learned.read_text())
    tiers["dictionary"] = str(learned.parent / tiers["dictionary"])
    tiers["student"]["file"] = str(learned.parent / tiers["student"]["file"])
    tiers["student"]["threshold"] = STUDENT_THRESHOLD
    tiers |= {"fallback": {"endpoints": [fallback.address("gRPC")]}, "audit": {"share": 1}}
    config = yaml.safe_load((DEPLOY / "kubernetes/config/router.yaml").read_text()) | {
        "listen": {"grpc": ANY_PORT, "http": ANY_PORT},
        "dictionary": str(dictionary),
        "fallback": {"endpoints": [fallback.address("gRPC")]},
        # Every answer is audited, so the estimates are exact. The budget cannot move anything.
        "audit": {"share": 1},
        "max_disagreement": 0.02,
        "threshold": 0.8,
        "threshold_bounds": {"min": 0.8, "max": 0.8},
        "classifiers": {"learned": tiers},
    }
    (folder / "router.yaml").write_text(yaml.dump(config))
    words = [word.replace("/etc/emb-gam", str(folder)) for word in container("router")["command"]]
    return Process(stack, folder / "router.log", [program, *words[1:]])


class Prometheus:
    def __init__(self, stack, folder, targets):
        pods = [
            {
                "targets": [server.address("HTTP")],
                "labels": {"namespace": "test", "pod": role, "job": f"emb-gam-{role}"},
            }
            for role, server in targets.items()
        ]
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(DEPLOY / "prometheus/rules.yml")],
            "scrape_configs": [{"job_name": "pods", "static_configs": pods}],
        }
        (folder / "prometheus.yml").write_text(yaml.dump(config))
        command = [
            "prometheus",
            f"--config.file={folder}/prometheus.yml",
            f"--storage.tsdb.path={folder}/data",
            f"--web.listen-address={ANY_PORT}",
        ]
        process = Process(stack, folder / "prometheus.log", command)
        self.address = process.logged(r'Listening on".* address=([\d.:]+)')
        process.logged("(ready to receive)")

    def get(self, path, **parameters):
        with urlopen(f"http://{self.address}/api/v1/{path}?{urlencode(parameters)}") as reply:
            return json.load(reply)["data"]

    def query(self, expression):
        """Each series' labels and value."""
        expression = re.sub(r"\$(\w+)", lambda name: VARIABLES[name[1]], expression)
        result = self.get("query", query=expression)["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]

    def wait_for(self, expression):
        return wait_until(lambda: self.query(expression), expression)

    def panel(self, title):
        """The result of each of a panel's queries."""
        [panel] = [panel for panel in PANELS if panel["title"] == title]
        return [self.query(target["expr"]) for target in panel["targets"]]


def call(router, method, **request):
    command = ["grpcurl", "-plaintext", "-d", "@", router.address("gRPC")]
    command.append(f"embgam.v1.RouterService/{method}")
    return json.loads(subprocess.check_output(command, input=json.dumps(request).encode()))


@pytest.fixture(scope="module")
def live(emb_gam, bert_fallback, sst2_dictionary, learned, sst2_model, shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    lines = (shared / "data/sst2/validation.tsv").read_text(encoding="utf-8").splitlines()
    texts, labels = zip(*(line.split("\t") for line in lines[1 : TEXTS + 1]), strict=True)
    with ExitStack() as stack:
        fallback = start_fallback(stack, folder, bert_fallback, sst2_model)
        fallback.logged('"(ready)"')
        router = start_router(stack, folder, emb_gam, sst2_dictionary, learned, fallback)
        router.logged('"(ready)"')
        servers = {"router": router, "fallback": fallback}
        prometheus = Prometheus(stack, folder, servers)
        prometheus.wait_for("sum(up) == 2")  # so that every counter is seen at zero

        answers = []
        for start in range(0, TEXTS, BATCH):
            answers += call(router, "Classify", texts=texts[start : start + BATCH])["predictions"]
        outcomes = [
            {"receipt": answer["receipt"], "label": label}
            for answer, label in zip(answers, labels, strict=True)
        ]
        call(router, "Feedback", outcomes=outcomes)
        prometheus.wait_for(f"sum(embgam_agreement_total) > {TEXTS - 0.5}")
        prometheus.wait_for(f"sum(embgam_feedback_total) == {TEXTS}")

        def classify(*source):
            command = [emb_gam, "classify", *source, "--json", "--", *texts]
            return [json.loads(line) for line in subprocess.check_output(command).splitlines()]

        yield SimpleNamespace(
            prometheus=prometheus,
            servers=servers,
            texts=texts,
            labels=labels,
            answers=answers,
            guesses=classify("--dictionary", sst2_dictionary),
            model=classify("--model", sst2_model),
        )


def expected_point(live, answered):
    """Coverage and agreement if the dictionary answers the texts marked in `answered`."""
    rows = zip(live.guesses, live.model, answered, strict=True)
    changed = sum(is_answered and a["label"] != b["label"] for a, b, is_answered in rows)
    return pytest.approx((sum(answered) / TEXTS, 1 - changed / TEXTS), abs=1e-9)


def test_every_query_of_the_dashboard_returns_numbers(live):
    for panel in PANELS:
        for target in panel.get("targets", []):
            values = [value for _, value in live.prometheus.query(target["expr"])]
            assert values and all(0 <= value < 1e9 for value in values), (panel["title"], values)


def test_the_curve_is_what_the_two_models_answer_and_holds_the_current_point(live):
    curve, [(now, agreement)] = live.prometheus.panel("Agreement against coverage")
    points = {float(row["threshold"]): (float(row["coverage"]), value) for row, value in curve}
    assert len(points) == 40 and points[0][1] < 0.95
    for threshold, point in points.items():
        assert point == expected_point(live, [g["confidence"] > threshold for g in live.guesses])

    answered = [answer["route"] == "ROUTE_DICTIONARY" for answer in live.answers]
    assert 0 < sum(answered) < TEXTS
    assert (float(now["coverage"]), agreement) == expected_point(live, answered)
    assert points[0.8] == expected_point(live, answered)


def test_with_a_student_the_curve_still_holds_the_current_point(live, monkeypatch):
    router, prometheus = live.servers["router"], live.prometheus
    answers = call(router, "Classify", texts=live.texts, classifier="learned")["predictions"]
    prometheus.wait_for(f'sum(embgam_agreement_total{{classifier="learned"}}) > {TEXTS - 0.5}')
    monkeypatch.setitem(VARIABLES, "classifier", "learned")
    curve, [(now, agreement)] = prometheus.panel("Agreement against coverage")
    points = {float(row["threshold"]): (float(row["coverage"]), value) for row, value in curve}

    routes = [answer["route"] for answer in answers]
    changed = sum(a["label"] != b["label"] for a, b in zip(answers, live.model, strict=True))
    expected = pytest.approx((1 - routes.count("ROUTE_FALLBACK") / TEXTS, 1 - changed / TEXTS))
    assert "ROUTE_STUDENT" in routes
    assert points[STUDENT_THRESHOLD] == expected
    assert (float(now["coverage"]), agreement) == expected


def test_shares_and_accuracy_are_those_of_the_answers(live):
    right = {"dictionary": [], "fallback": []}
    for answer, label in zip(live.answers, live.labels, strict=True):
        right[answer["route"].removeprefix("ROUTE_").lower()].append(
            answer["label"].lower() == label
        )

    def by_route(title):
        return {row["route"]: value for row, value in live.prometheus.panel(title)[0]}

    shares = {route: len(rows) / TEXTS for route, rows in right.items()}
    taken = {route: share for route, share in by_route("Routing share").items() if share > 0}
    assert taken == pytest.approx(shares)
    accuracy = {route: sum(rows) / len(rows) for route, rows in right.items()}
    assert by_route("Accuracy by route") == pytest.approx(accuracy)
    # With every answer audited, the model sees every text.
    assert live.prometheus.panel("Model work saved") == [[({}, pytest.approx(0, abs=1e-9))]]


def test_the_rules_run_on_metrics_that_exist(live):
    text = (DEPLOY / "prometheus/rules.yml").read_text()
    exported = live.prometheus.get("label/__name__/values")
    assert set(re.findall(r"(?<!:)\bembgam_\w+", text)) <= set(exported)
    for recorded in re.findall(r"record: (\S+)", text):
        live.prometheus.wait_for(recorded)
    rules = [rule for group in live.prometheus.get("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}


def test_the_autoscaler_gets_the_queue_of_each_pod(live):
    values = yaml.safe_load((DEPLOY / "kubernetes/prometheus-adapter.values.yaml").read_text())
    [rule] = values["rules"]["custom"]
    autoscaler = yaml.safe_load((DEPLOY / "kubernetes/autoscaler.yaml").read_text())
    metric = autoscaler["spec"]["metrics"][0]["pods"]["metric"]["name"]
    assert [row["__name__"] for row, _ in live.prometheus.query(rule["seriesQuery"])] == [metric]
    parts = {"Series": metric, "LabelMatchers": 'namespace="test"', "GroupBy": "pod"}
    query = re.sub(r"<<\.(\w+)>>", lambda part: parts[part[1]], rule["metricsQuery"])
    assert [row for row, _ in live.prometheus.query(query)] == [{"pod": "fallback"}]


@pytest.mark.parametrize("role", ["router", "fallback"])
def test_the_probes_pass_and_promtool_accepts_the_metrics(live, role):
    address = live.servers[role].address("HTTP")
    probes = [probe for key, probe in container(role).items() if key.endswith("Probe")]
    assert {urlopen(f"http://{address}{p['httpGet']['path']}").status for p in probes} == {200}
    page = urlopen(f"http://{address}/metrics").read()
    subprocess.run(["promtool", "check", "metrics"], input=page, check=True)


def test_the_fallback_takes_only_the_cores_that_it_may_use(live):
    assert live.servers["fallback"].logged(r'"threads":(\d+)') == "1"
