"""A real Muster, and a real Redis."""

import http.client
import json
import os
import re
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[2] / "target"))
TOOLS = TARGET / "node/node_modules"
COUNTRIES = TOOLS / "@ip-location-db/geo-whois-asn-country-mmdb/geo-whois-asn-country.mmdb"
SETTINGS = f"""
games.brief.ttl = "5s"
games.arena.ttl = "1h"
games.arena.publishers = [{{ name = "Studio", token = "the-token-of-the-studio" }}]
geoip.database = "{COUNTRIES}"
proxy = {{ trusted = ["127.0.0.2"], http = "x-forwarded-for" }}
limits.overrides = [{{ network = "127.0.0.1", rate_limited = false }}]
"""


class Muster:
    token = "the-admin-token-of-the-tests"
    key = "the-key-of-every-server"

    def __init__(self, addresses, process):
        self.http, self.admin, self.process = addresses["http"], addresses["admin"], process

    def register_all(self, servers, **headers):
        """Each is its game, its address and its fields. They come by way of a proxy, so any address will do."""
        connection = http.client.HTTPConnection(self.http, source_address=("127.0.0.2", 0), timeout=30)
        for game, ip, fields in servers:
            own = {"Authorization": f"Bearer {self.key}", "X-Forwarded-For": ip, **headers}
            connection.request("PUT", f"/v1/games/{game}/servers/7777", json.dumps(fields), own)
            reply = connection.getresponse()
            assert reply.read() and reply.status == 201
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
def run_muster(folder, *flags, settings=SETTINGS):
    folder.mkdir(exist_ok=True)
    (folder / "muster.toml").write_text(settings)
    listeners = [f"--{name}=127.0.0.1:0" for name in ("udp", "http", "https", "admin")]
    command = [TARGET / "debug/muster", "--config=muster.toml", f"--admin-token={Muster.token}", *listeners, *flags]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True, env={}) as process:
        try:
            addresses = {}
            for line in process.stderr:
                addresses.update(re.findall(r"protocol=(\w+) address=(\S+)", line))
                if "admin" in addresses:
                    break
            # A full pipe would stop it.
            threading.Thread(target=process.stderr.read, daemon=True).start()
            yield Muster(addresses, process)
        finally:
            process.kill()


@contextmanager
def run_redis(folder):
    """Gives its process, and the flag that makes a Muster use it."""
    socket = folder / "redis.sock"
    command = ["redis-server", "--port", "0", "--unixsocket", socket, "--save", ""]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("ready to accept connections" in line.lower() for line in process.stdout)
            yield process, f"--redis=redis+unix://{socket}"
        finally:
            process.kill()
