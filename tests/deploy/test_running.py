"""Runs the demo with a real Prometheus, and runs a Muster that was installed outside the checkout."""

import json
import math
import os
import random
import re
import signal
import socket
import subprocess
import tarfile
import time
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
from common import DASHBOARDS, DEPLOY, ROOT, TARGET, run


def get(url):
    with build_opener(ProxyHandler({})).open(url, timeout=30) as reply:
        return reply.read().decode()


def eventually(condition, what):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, what
        time.sleep(0.2)


def check_dashboards(net):
    def query(expression):
        variables = {"$job": "muster", "$instance": ".*", "$__rate_interval": "1m", "$__range": "1h"}
        expression = re.sub(r"\$\w+", lambda name: variables[name[0]], expression)
        result = json.loads(get(f"http://{net}.1:9090/api/v1/query?{urlencode({'query': expression})}"))
        return [float(series["value"][1]) for series in result["data"]["result"]]

    panels = [panel for dashboard in DASHBOARDS.values() for panel in dashboard["panels"] if panel["type"] != "row"]
    for expression in (target["expr"] for panel in panels for target in panel["targets"]):
        eventually(lambda e=expression: any(map(math.isfinite, query(e))), expression)

    def listed():
        games = json.loads(get(f"http://{net}.1:8080/v1/games"))["games"]
        pages = [json.loads(get(f"http://{net}.1:8080/v1/games/{game['game']}/servers")) for game in games]
        return sum(len(page["servers"]) for page in pages)

    shown = {panel["title"]: panel["targets"][0]["expr"] for panel in panels}
    eventually(lambda: query(shown["Front ends"]) == [2], "both front ends are scraped")
    eventually(lambda: query(shown["Servers"]) == [listed()] and listed() >= 500, "the count is the lists'")
    assert query('ALERTS{alertstate="firing"}') == []


def test_the_demo_feeds_every_dashboard_query_and_cleans_up():
    net = f"127.{random.randrange(70, 100)}.{random.randrange(256)}"
    environment = {**os.environ, "DEMO_NET": net, "DEMO_DAYS": "8", "DEMO_BIN": str(TARGET / "debug")}
    # A shell cannot trap SIGINT if it starts with that signal ignored, so restore the default handling.
    default_interrupt = ["env", "--default-signal=INT"]
    with subprocess.Popen([*default_interrupt, DEPLOY / "demo"], env=environment, stdout=subprocess.PIPE) as demo:
        try:
            lines = [demo.stdout.readline().decode() for _ in range(6)]
            assert lines[0].split()[-1:] == [f"http://{net}.1:8080"], lines
            check_dashboards(net)
            assert len(json.loads(get(f"http://{net}.1:8080/v1/games/loadtest/history?range=7d"))["points"]) >= 167
            webhook = Path(lines[4].split()[-1])
            eventually(lambda: "Frost Arena" in webhook.read_text(), "the webhook has had a message")
            metrics = get(f"http://{net}.11:9180/metrics")
            assert run("promtool", "check", "metrics", input=metrics) == ""
            manual = (ROOT / "docs/metrics.md").read_text()
            assert [name for name in re.findall(r"# TYPE muster_(\w+)", metrics) if f"`{name}" not in manual] == []
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    assert not Path(lines[3].split()[-1]).exists()
    for address in [(f"{net}.1", 8080), (f"{net}.1", 9090), (f"{net}.12", 9180), (f"{net}.23", 7000)]:
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(address)


def from_package(directory):
    run("cargo", "package", "-p", "muster-tracker", "--no-verify", "--allow-dirty", "--target-dir", directory, cwd=ROOT)
    with tarfile.open(next(directory.glob("package/*.crate"))) as archive:
        archive.extractall(directory / "unpacked")
    return ["--path", next(directory.glob("unpacked/*"))]


def from_git(_):
    return ["--git", f"file://{ROOT}", "muster-tracker"]


@pytest.mark.parametrize("source", [from_package, from_git])
def test_an_installed_muster_serves_its_pages(source, tmp_path):
    # Both cases use a debug build and share a target folder, so that the dependencies are built only once.
    building = ["--debug", "--locked", "--target-dir", TARGET / "installs", "--config", "profile.dev.debug=false"]
    # Cargo would take the other case's build of Muster itself for this one's.
    run("cargo", "clean", "--package", "muster-tracker", "--target-dir", TARGET / "installs", cwd=ROOT)
    run("cargo", "install", *source(tmp_path), *building, "--root", tmp_path, cwd=tmp_path)
    listeners = [f"--{name}=127.0.0.1:0" for name in ("udp", "http", "https", "admin")]
    with subprocess.Popen(
        [tmp_path / "bin/muster", *listeners], cwd=tmp_path, stderr=subprocess.PIPE, env={}
    ) as muster:
        try:
            sites = (re.search(rb"protocol=(?:http|admin) address=(\S+)", line) for line in muster.stderr)
            sites = filter(None, sites)
            for site in [f"http://{next(sites)[1].decode()}" for _ in range(2)]:
                assets = re.findall(r'"(/assets/[^"]+)"', get(site))
                assert len(set(assets)) == 4 and all(get(site + path) for path in [*assets, "/assets/dom.js"])
        finally:
            muster.kill()
