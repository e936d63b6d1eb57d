"""The second suite: all that needs outside programs or the data beside the checkout."""

import gzip
import itertools
import os
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--no-data", action="store_true", help="leave out the tests of ../shared")


def pytest_configure() -> None:
    # A job in a shell's background starts with Ctrl-C ignored, and several tests send it.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Function]) -> None:
    if config.getoption("--no-data"):
        config.hook.pytest_deselected(items=[it for it in items if "shared" in it.fixturenames])
        items[:] = [it for it in items if "shared" not in it.fixturenames]


def existing(path):
    assert path.exists(), f"{path} is missing; .ci/run prepares all that this suite needs"
    return path


@pytest.fixture(scope="session")
def built():
    return Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release"


@pytest.fixture(scope="session")
def emb_gam(built):
    return existing(built / "emb-gam")


@pytest.fixture(scope="session")
def bert_fallback(built):
    return existing(built / "bert-fallback")


@pytest.fixture(scope="session")
def shared():
    return existing(ROOT.parent / "shared")


@pytest.fixture(scope="session")
def sst2_model():
    return "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


@pytest.fixture(scope="session")
def sst2_dictionary(emb_gam, shared, sst2_model, tmp_path_factory):
    if ready := os.environ.get("EMBGAM_SST2_DICTIONARY"):
        return existing(Path(ready))
    out = tmp_path_factory.mktemp("sst2") / "sst2.egam"
    train = shared / "data/sst2/train_sentences.tsv"
    command = [emb_gam, "fit", "--train", train, "--model", sst2_model, "--out", out]
    subprocess.run(command, check=True)
    return out


@pytest.fixture(scope="session")
def learn(emb_gam, shared, sst2_model, tmp_path_factory):
    """Learns from 3,000 sentences of a kind that the model was not trained on."""

    def run(*flags):
        config = tmp_path_factory.mktemp("learned") / "router.yaml"
        with gzip.open(shared / "data/imdb_sentences/train.txt.gz") as lines:
            traffic = b"".join(itertools.islice(lines, 3000))
        command = [emb_gam, "learn", "--data", "-", "--model", sst2_model, "--config", config]
        subprocess.run([*command, *flags], input=traffic, check=True)
        return config

    return run


@pytest.fixture(scope="session")
def learned(learn):
    """A cascade with a student: the made texts put it well ahead of the dictionary."""
    if ready := os.environ.get("EMBGAM_LEARNED"):
        return existing(Path(ready))
    return learn("--made-texts", "3")
