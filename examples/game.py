#!/usr/bin/env python3
"""Registers a game server with Muster, or lists the servers, using only the standard library.

game.py URL serve PORT NAME    stay listed until stopped
game.py URL list
"""

import json
import secrets
import signal
import socket
import sys
import time
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

SERVERS = "/v1/games/example/servers"
KEY = secrets.token_hex(16)
LISTED = b"MSTR\0"


def ask(method: str, url: str, fields: dict[str, Any] | None = None) -> tuple[dict[str, Any], tuple[str, int]]:
    """Sends a request. Returns the JSON body, even that of an error, and the tracker's UDP address."""
    body = json.dumps(fields).encode() if fields else None
    try:
        reply = urlopen(Request(url, body, {"Authorization": f"Bearer {KEY}"}, method=method), timeout=10)
    except HTTPError as refusal:
        reply = refusal
    with reply:
        host = reply.headers.get("Muster-Ping-Host", urlsplit(url).hostname or "")
        return json.loads(reply.read() or "{}"), (host, int(reply.headers.get("Muster-Ping-Port", 18444)))


def send(game: socket.socket, hexadecimal: str, tracker: tuple[str, int]) -> bytes:
    """Sends a datagram to the tracker and returns the answer, which is empty after a timeout."""
    game.sendto(bytes.fromhex(hexadecimal), tracker)
    try:
        # A real game also receives players' datagrams here. The tracker's answers begin with MSTR.
        return game.recv(2048)
    except TimeoutError:
        return b""


def stay_listed(game: socket.socket, url: str, name: str) -> None:
    """Registers the server, and then pings until the tracker stops answering that it is listed."""
    reply, tracker = ask("PUT", url, {"name": name, "max_players": 8})
    if "ping" not in reply:
        print(reply["detail"], file=sys.stderr)
        # After a crash, the old listing still holds this address. Sending the claim from the game's port
        # proves that we own the port, and makes the tracker remove that listing.
        if "claim" not in reply or not send(game, reply["claim"], tracker):
            time.sleep(5)
        return
    time.sleep(reply["heartbeat_interval"])
    while send(game, reply["ping"], tracker) == LISTED:
        time.sleep(reply["heartbeat_interval"])


def serve(tracker: str, port: int, name: str) -> None:
    url = f"{tracker}{SERVERS}/{port}"
    game = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    game.bind(("", port))
    game.settimeout(1)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        while True:
            try:
                stay_listed(game, url, name)
            except (OSError, ValueError) as error:
                print(f"the tracker is away: {error}", file=sys.stderr)
                time.sleep(5)
    except KeyboardInterrupt:
        ask("DELETE", url)


def list_servers(tracker: str) -> None:
    cursor = ""
    while cursor is not None:
        page, _ = ask("GET", f"{tracker}{SERVERS}?cursor={cursor}")
        for server in page["servers"]:
            print(f"{server['ip']}:{server['port']} {server['name']}")
        cursor = page["next"]


if __name__ == "__main__":
    match sys.argv[1:]:
        case [tracker_url, "serve", game_port, server_name]:
            serve(tracker_url, int(game_port), server_name)
        case [tracker_url, "list"]:
            list_servers(tracker_url)
        case _:
            sys.exit(__doc__)
