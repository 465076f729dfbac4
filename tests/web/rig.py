"""Starts real Muster and Redis processes for the browser tests."""

import http.client
import json
import os
import re
import signal
import socket
import subprocess
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[2] / "target"))
TOOLS = TARGET / "node/node_modules"
COUNTRIES = TOOLS / "@ip-location-db/geo-whois-asn-country-mmdb/geo-whois-asn-country.mmdb"
SETTINGS = f"""
games.brief.ttl = "5s"
games.arena.ttl = "1h"
games.frost.ttl = "1h"
games.arena.markup = "quake3"
games.arena.publishers = [{{ name = "Studio", token = "the-token-of-the-studio" }}]
geoip.database = "{COUNTRIES}"
proxy = {{ trusted = ["127.0.0.2"], http = "x-forwarded-for" }}
limits.overrides = [{{ network = "127.0.0.1", rate_limited = false }}]
admin.tokens = [
  {{ name = "Vera", token = "the-token-of-a-viewer", role = "viewer" }},
  {{ name = "Morgan", token = "the-token-of-a-moderator", role = "moderator" }},
  {{ name = "Sam", token = "the-token-of-a-team", role = "moderator", games = ["arena"], max_hits = 50 }},
]
"""


class Muster:
    token = "the-admin-token-of-the-tests"
    key = "the-key-of-every-server"

    def __init__(self, addresses, process, folder):
        self.http, self.admin, self.process, self.folder = addresses["http"], addresses["admin"], process, folder

    def reload(self, settings):
        def reloads():
            with urllib.request.urlopen(f"http://{self.admin}/metrics") as reply:
                return re.search(rb"^muster_settings_reloads_total .*", reply.read(), re.MULTILINE)[0]

        before, deadline = reloads(), time.monotonic() + 30
        (self.folder / "muster.toml").write_text(settings)
        self.process.send_signal(signal.SIGHUP)
        while reloads() == before:
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def until_saved(self, text):
        """Waits until the embedded store has written `text` to a log file."""
        deadline = time.monotonic() + 30
        while not any(text.encode() in log.read_bytes() for log in self.folder.glob("muster-data/servers-*.log")):
            assert time.monotonic() < deadline, f"{text} was not saved"
            time.sleep(0.05)

    def ask(self, method, path, body=None):
        """Calls the admin API directly, as another admin would, and returns the JSON reply."""
        connection = http.client.HTTPConnection(self.admin, timeout=30)
        text = body if body is None or isinstance(body, str) else json.dumps(body)
        connection.request(method, f"/admin/v1/{path}", text, {"Authorization": f"Bearer {self.token}"})
        reply = connection.getresponse()
        answer = reply.read()
        connection.close()
        assert reply.status < 300, answer
        return json.loads(answer or "null")

    def register_all(self, servers, **headers):
        self.write_all("PUT", 201, servers, **headers)

    def listed(self, game, parameters):
        connection = http.client.HTTPConnection(self.http, timeout=30)
        connection.request("GET", f"/v1/games/{game}/servers?{parameters}")
        servers = json.load(connection.getresponse())["servers"]
        connection.close()
        return servers

    def write_all(self, method, status, servers, **headers):
        """Sends each (game, IP, fields) tuple. The requests come from a trusted proxy, so any IP works."""
        connection = http.client.HTTPConnection(self.http, source_address=("127.0.0.2", 0), timeout=30)
        for game, ip, fields in servers:
            own = {"Authorization": f"Bearer {self.key}", "X-Forwarded-For": ip, **headers}
            connection.request(method, f"/v1/games/{game}/servers/7777", json.dumps(fields), own)
            reply = connection.getresponse()
            body = reply.read()
            assert reply.status == status, body
        connection.close()

    def write(self, method, game, source, **fields):
        connection = http.client.HTTPConnection(self.http, source_address=(source, 0), timeout=30)
        headers = {"Authorization": f"Bearer {self.key}"}
        connection.request(method, f"/v1/games/{game}/servers/7777", json.dumps(fields), headers)
        status = connection.getresponse().status
        connection.close()
        return status

    def register(self, game, source, **fields):
        assert self.write("PUT", game, source, **fields) == 201


@contextmanager
def run_muster(folder, *flags, admin="127.0.0.1:0", http="127.0.0.1:0", settings=SETTINGS, env=None):
    folder.mkdir(exist_ok=True)
    (folder / "muster.toml").write_text(settings)
    listeners = [f"--admin={admin}", f"--http={http}", "--udp=127.0.0.1:0", "--https=127.0.0.1:0"]
    command = [TARGET / "debug/muster", "--config=muster.toml", f"--admin-token={Muster.token}", *listeners, *flags]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True, env=env or {}) as process:
        try:
            addresses = {}
            for line in process.stderr:
                addresses.update(re.findall(r"protocol=(\w+) address=(\S+)", line))
                if "admin" in addresses:
                    break
            # Keep reading the log, because Muster would block once the pipe was full.
            threading.Thread(target=process.stderr.read, daemon=True).start()
            yield Muster(addresses, process, folder)
        finally:
            process.kill()


@contextmanager
def run_redis(folder):
    """Starts Redis. Yields its process, and the command-line flag that makes Muster use it."""
    # Find a free port first, because Redis takes port 0 to mean that it should not listen on TCP.
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("ready to accept connections" in line.lower() for line in process.stdout)
            yield process, f"--redis=redis://127.0.0.1:{port}"
        finally:
            process.kill()


class SlowLink:
    """A TCP proxy to `target` that delays the replies. Inside `held()`, it holds them back until the block ends."""

    LATENCY = 0.1

    def __init__(self, target):
        host, port = target.rsplit(":", 1)
        self.target, self.flowing = (host, int(port)), threading.Event()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.flowing.set()
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                near, _ = self.listener.accept()
                far = socket.create_connection(self.target)
                for ends in [(near, far, False), (far, near, True)]:
                    threading.Thread(target=self.carry, args=ends, daemon=True).start()

    def carry(self, source, sink, is_reply):
        with suppress(OSError), sink:
            while data := source.recv(1 << 16):
                if is_reply:
                    time.sleep(self.LATENCY)
                    self.flowing.wait()
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    @contextmanager
    def held(self):
        self.flowing.clear()
        try:
            yield
        finally:
            self.flowing.set()

    def close(self):
        self.listener.close()
