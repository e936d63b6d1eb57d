"""The manual's links and names, and the README's and the tutorial's commands in a shell."""

import csv
import os
import re
import shlex
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SENTENCES = (ROOT / "crates/cli/src/commands/demo/batch.txt").read_text().splitlines()
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
# A server runs in the background, where a reader would open a second terminal.
PRELUDE = """
set -euo pipefail
log=$PWD/server.log
await_log() { until grep -q "INFO $1" "$log"; do kill -0 "$server"; sleep 0.1; done; }
"""


def script(page):
    """The page's commands, and a wait wherever it shows what the server logs."""
    for kind, block in re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S):
        for line in block.splitlines():
            if kind == "log":
                yield "await_log " + re.match(r"INFO (\w+)", line)[1]
            elif kind == "sh" or (kind == "console" and line.startswith("$ ")):
                yield line.removeprefix("$ ").split("  #")[0].strip()


def in_background(server):
    return f': >"$log"; {server} 2>>"$log" & server=$!; await_log ready'


def with_free_ports(commands):
    with ExitStack() as held:
        for usual in ("127.0.0.1:50051", "127.0.0.1:9090"):
            free = held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            commands = commands.replace(usual, f"127.0.0.1:{free}")
    return commands


@pytest.fixture
def paste(emb_gam, tmp_path):
    """Runs the commands in a stand-in for the checkout, and returns what they print."""
    (tmp_path / "crates").symlink_to(ROOT / "crates")
    variables = os.environ | {"PATH": f"{emb_gam.parent}:{os.environ['PATH']}"}
    printed, log = tmp_path / "printed.txt", tmp_path / "server.log"
    log.touch()

    def run(commands):
        with printed.open("w") as output:
            shell = subprocess.Popen(
                ["bash", "-c", PRELUDE + with_free_ports("\n".join(commands))],
                cwd=tmp_path,
                env=variables,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        with suppress(subprocess.TimeoutExpired):
            shell.wait(600)
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        assert shell.wait() == 0, printed.read_text() + log.read_text()
        return printed.read_text()

    return run


def rows(path):
    with path.open(encoding="utf-8-sig") as table:
        return list(csv.DictReader(table))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}


def tracked(*arguments):
    return subprocess.check_output(
        ["git", "grep", "-hoIE", *arguments], cwd=ROOT, text=True
    ).split()


def test_every_link_leads_somewhere():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r'(?:\]\(|src=")([^)"\s]+)', prose(page))
        if "://" not in link
    ]
    links += [(ROOT / "README.md", it) for it in tracked(r"docs/[a-z-]+\.md", "--", ":!*.md")]
    broken, reached = [], set()
    for page, link in links:
        path, _, anchor = link.partition("#")
        target = (page.parent / path).resolve() if path else page
        reached.add(target)
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{page.name}: {link}")
    assert not broken
    assert {*ROOT.glob("docs/**/*.*")} - reached == set()


def test_the_metrics_page_has_every_metric():
    sources = ["--", "*.rs", ":!tests"]
    names = {it.removeprefix('"embgam_') for it in tracked('"embgam_[a-z_]+', *sources)}
    tables = (ROOT / "docs/metrics.md").read_text().split("## Queries")[0]
    cells = " ".join(re.findall(r"^\| (`.*?) \|", tables, re.M))
    assert set(re.findall(r"`(\w+)", cells)) == names


def test_every_command_in_the_manual_has_its_flags(emb_gam):
    manual = "".join(page.read_text() for page in PAGES).replace("\\\n", "")
    used = {}
    for command, rest in re.findall(r"(?:^|`|\$ )emb-gam ([a-z]+)( --[^`#|\n]*)", manual, re.M):
        used.setdefault(command, set()).update(re.findall(r" (--[a-z-]+)", rest))
    assert {"serve", "classify", "learn"} <= set(used)
    for command, flags in used.items():
        known = subprocess.check_output([emb_gam, command, "--help"], text=True)
        assert flags <= set(re.findall(r"--[a-z-]+", known)), command


def test_the_readme(paste, sst2_model, tmp_path):
    with (tmp_path / "table.csv").open("w") as table:
        csv.writer(table).writerows([["text"], *([text] for text in SENTENCES)])
    install, *commands = script("README.md")
    assert install.startswith("cargo install"), "the one command left out, as it is a whole build"

    def filled_in(number, command):
        command = command.replace("MODEL", sst2_model)
        if not command.startswith("emb-gam serve"):
            return command
        config = tmp_path / f"{number}.yaml"
        config.write_text("listen: { grpc: 127.0.0.1:0, http: 127.0.0.1:0 }\n")
        server = in_background(f"{command} --config {shlex.quote(str(config))}")
        return f'{server}; kill "$server"; wait "$server"'

    paste(filled_in(*command) for command in enumerate(commands))
    labels = [row["label"] for row in rows(tmp_path / "answers.csv")]
    assert len(labels) == len(SENTENCES) and labels[:2] == ["POSITIVE", "NEGATIVE"]


def test_the_tutorial(paste, tmp_path):
    commands = script("docs/tutorial.md")
    printed = paste(in_background(it) if it.startswith("emb-gam serve") else it for it in commands)
    folder = tmp_path / "tutorial"
    assert rows(folder / "first.csv")[0]["route"] == "fallback"
    assert len(rows(folder / "answers.csv")) == len(SENTENCES)
    assert "require_certificate: true" in (folder / "router.yaml").read_text()
    assert re.search(r"\d+% for +POSITIVE", printed), printed
    assert "What is it saving?" in printed
    assert re.search(r"^POSITIVE\t\S+\tcorrected\tThis film is sick", printed, re.M), printed
    assert re.search(r"deleted [1-9]\d* texts", printed), printed
