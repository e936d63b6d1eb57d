"""The files in deploy/, through the tools that will read them."""

import json
import re
import shutil
import subprocess

import kubernetes_validate
import pytest
import yaml
from conftest import ROOT

DEPLOY = ROOT / "deploy"


def output(*command):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout


def load(path):
    return yaml.safe_load((DEPLOY / path).read_text())


def port(address):
    return int(address.rpartition(":")[2])


def flags(command):
    return dict(word.split("=", 1) for word in command if "=" in word)


@pytest.fixture(scope="module")
def manifests():
    built = yaml.safe_load_all(output("kustomize", "build", DEPLOY / "kubernetes"))
    return {(one["kind"], one["metadata"]["name"].removeprefix("emb-gam-")): one for one in built}


@pytest.fixture(scope="module")
def services():
    compose = ["docker-compose", "--file", DEPLOY / "compose/compose.yaml"]
    return json.loads(output(*compose, "config", "--format", "json"))["services"]


def test_promtool_accepts_the_configuration_and_passes_the_rules_tests():
    output("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")
    output("promtool", "test", "rules", DEPLOY / "prometheus/rules.test.yml")


def test_every_alert_fires_in_a_test_and_is_in_the_manual():
    rules = [rule for group in load("prometheus/rules.yml")["groups"] for rule in group["rules"]]
    alerts = {rule["alert"] for rule in rules if "alert" in rule}
    tests = load("prometheus/rules.test.yml")["tests"]
    cases = [case for test in tests for case in test.get("alert_rule_test", [])]
    assert {case["alertname"] for case in cases if case["exp_alerts"]} == alerts
    assert set(re.findall(r"EmbGam\w+", (ROOT / "docs/metrics.md").read_text())) == alerts


def test_the_manifests_fit_the_schema_of_kubernetes(manifests):
    for manifest in manifests.values():
        kubernetes_validate.validate(manifest, kubernetes_validate.latest_version(), strict=True)


@pytest.mark.parametrize("role", ["router", "fallback"])
def test_each_selector_finds_its_pods(manifests, role):
    pod = manifests["Deployment", role]["spec"]["template"]
    service, budget = (manifests[kind, role]["spec"] for kind in ["Service", "PodDisruptionBudget"])
    for selector in [service["selector"], budget["selector"]["matchLabels"]]:
        assert selector and selector.items() <= pod["metadata"]["labels"].items()


def test_the_ports_and_names_in_kubernetes_agree(manifests):
    config = yaml.safe_load(manifests["ConfigMap", "router"]["data"]["router.yaml"])
    pods = {
        role: manifests["Deployment", role]["spec"]["template"] for role in ["router", "fallback"]
    }
    given = flags(pods["fallback"]["spec"]["containers"][0]["command"])
    listening = {
        "router": config["listen"],
        "fallback": {"grpc": given["--listen"], "http": given["--http"]},
    }
    for role, addresses in listening.items():
        declared = {
            p["name"]: p["containerPort"] for p in pods[role]["spec"]["containers"][0]["ports"]
        }
        assert declared == {name: port(address) for name, address in addresses.items()}
        assert pods[role]["metadata"]["annotations"]["prometheus.io/port"] == str(declared["http"])

    # A headless Service maps no ports, so the router must name the pods' own.
    headless = manifests["Service", "fallback"]
    assert headless["spec"]["clusterIP"] == "None"
    endpoint = f"http://{headless['metadata']['name']}:{port(given['--listen'])}"
    assert config["fallback"]["endpoints"] == [endpoint]
    assert "replicas" not in manifests["Deployment", "fallback"]["spec"]  # the autoscaler's


def test_the_ports_and_names_in_compose_agree(services):
    config, given = load("compose/router/router.yaml"), flags(services["fallback"]["command"])
    assert config["fallback"]["endpoints"] == [f"http://fallback:{port(given['--listen'])}"]
    jobs = load("prometheus/prometheus.yml")["scrape_configs"]
    scraped = {dns["names"][0]: dns["port"] for job in jobs for dns in job["dns_sd_configs"]}
    assert scraped == {"router": port(config["listen"]["http"]), "fallback": port(given["--http"])}
    for service in services.values():
        assert all(published["host_ip"] == "127.0.0.1" for published in service.get("ports", []))
        mounts = [mount for mount in service["volumes"] if mount["type"] == "bind"]
        assert all((DEPLOY / mount["source"]).is_dir() for mount in mounts)


@pytest.mark.parametrize("role", ["router", "fallback"])
def test_each_container_can_write_its_cache(manifests, services, role):
    [cache] = re.findall(r"XDG_CACHE_HOME=(\S+)", (DEPLOY / "Dockerfile").read_text())
    [mount] = [mount for mount in services[role]["volumes"] if mount["target"] == cache]
    assert not mount.get("read_only")
    pod = manifests["Deployment", role]["spec"]["template"]["spec"]
    [mount] = [one for one in pod["containers"][0]["volumeMounts"] if one["mountPath"] == cache]
    assert {"name": mount["name"], "emptyDir": {}} in pod["volumes"] and not mount.get("readOnly")


def test_the_replicas_model_is_pinned_to_a_commit(manifests, services):
    [model] = [one["data"]["MODEL"] for one in manifests.values() if "MODEL" in one.get("data", {})]
    assert re.fullmatch(r"[^@]+@[0-9a-f]{40}", model)
    assert flags(services["fallback"]["command"])["--model"] == model


@pytest.mark.parametrize("shipped", ["compose/router", "kubernetes/config"])
def test_the_router_accepts_the_shipped_configuration(emb_gam, sst2_dictionary, shipped, tmp_path):
    shutil.copy(sst2_dictionary, tmp_path / "dictionary.egam")
    text = (DEPLOY / shipped / "router.yaml").read_text()
    (tmp_path / "router.yaml").write_text(text.replace("/var/lib/emb-gam", str(tmp_path)))
    assert "is valid" in output(emb_gam, "check", "--config", tmp_path / "router.yaml")


def test_the_image_has_the_versions_that_the_code_names():
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    rust = re.search(r'rust-version = "(.+)"', (ROOT / "Cargo.toml").read_text())[1]
    source = (ROOT / "bert-fallback/src/runtime.rs").read_text()
    onnxruntime = re.search(r'PINNED_VERSION: &str = "(.+)"', source)[1]
    assert f"FROM rust:{rust}-" in dockerfile
    assert f"ONNXRUNTIME_VERSION={onnxruntime}\n" in dockerfile


def test_the_routers_that_learn_share_a_folder_and_accept_their_configuration(emb_gam, tmp_path):
    built = list(yaml.safe_load_all(output("kustomize", "build", DEPLOY / "kubernetes-learning")))
    named = {(one["kind"], one["metadata"]["name"]): one for one in built}
    pod = named["Deployment", "emb-gam-router"]["spec"]["template"]["spec"]
    [claim] = [it["persistentVolumeClaim"] for it in pod["volumes"] if it["name"] == "site"]
    volume = named["PersistentVolumeClaim", claim["claimName"]]
    assert volume["spec"]["accessModes"] == ["ReadWriteMany"]

    files = [DEPLOY / "compose" / name for name in ["compose.yaml", "learning.yaml"]]
    compose = ["docker-compose", "--file", files[0], "--file", files[1]]
    router = json.loads(output(*compose, "config", "--format", "json"))["services"]["router"]
    assert router["scale"] == 2
    assert {it["target"]: it["type"] for it in router["volumes"]}["/cache"] == "volume"

    in_cluster = named["ConfigMap", "emb-gam-router"]["data"]["router.yaml"]
    for text in [in_cluster, (DEPLOY / "compose/router/learning.yaml").read_text()]:
        (tmp_path / "router.yaml").write_text(text)
        assert "no cheap tiers" in output(emb_gam, "check", "--config", tmp_path / "router.yaml")
