"""Tests accounts with tokens and keys that PyJWT makes, which shares no code with the tracker."""

import base64
import hashlib
import hmac
import http.client
import json
import os
import re
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from rig import SETTINGS, TARGET, run_muster

ISSUER = "https://login.example.com"
SECRET = "a-secret-of-at-least-thirty-two-bytes"
KEYS = {
    "RS256": rsa.generate_private_key(65537, 2048),
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate(),
}


def key_set(*algorithms):
    keys = [
        jwt.get_algorithm_by_name(it).to_jwk(KEYS[it].public_key(), as_dict=True) | {"kid": it} for it in algorithms
    ]
    return json.dumps({"keys": [*keys, {"kty": "unheard-of"}, {"kty": "oct", "k": "c2VjcmV0", "kid": "shared"}]})


def token(algorithm="ES256", key=None, kid=None, **changes):
    claims = {"sub": f"ada-{algorithm}", "exp": time.time() + 600, "iss": ISSUER, "aud": ["frost", "shop"]} | changes
    claims = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(claims, key or KEYS.get(algorithm), algorithm, {"kid": kid or algorithm})


def settings(source):
    rules = f'issuer = "{ISSUER}", audience = "frost", required = true'
    return f"{SETTINGS}games.frost.accounts = {{ {source}, {rules} }}\n"


def put(muster, token, port=7777):
    """Registers a server, and returns "ok" or the refusal."""
    connection = http.client.HTTPConnection(muster.http, timeout=30)
    headers = {"Authorization": f"Bearer {muster.key}", "Muster-Account": token}
    connection.request("PUT", f"/v1/games/frost/servers/{port}", "", headers)
    reply = json.load(connection.getresponse())
    connection.close()
    return "ok" if "server" in reply else f"{reply['code']}: {reply['detail']}"


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture
def login():
    """Yields a studio's server for keys. It answers 500 while its `keys` are None."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            self.send_response(200 if server.keys else 500)
            self.end_headers()
            self.wfile.write((server.keys or "").encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.keys, server.requests = key_set("ES256"), 0
        server.settings = settings(f'jwks = "http://127.0.0.1:{server.server_port}/keys.json"')
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def signed_with_the_public_key():
    """Returns the classic forgery: HS256, with the studio's public RSA key as the secret."""
    public = KEYS["RS256"].public_key().public_bytes(serialization.Encoding.DER, serialization.PublicFormat.PKCS1)
    signed = token("HS256", SECRET, "RS256").rpartition(".")[0]
    signature = hmac.digest(public, signed.encode(), hashlib.sha256)
    return f"{signed}.{base64.urlsafe_b64encode(signature).decode().rstrip('=')}"


def test_good_tokens_pass_and_each_bad_one_gets_its_reason(tmp_path):
    (tmp_path / "keys.json").write_text("\ufeff" + key_set(*KEYS))
    with run_muster(tmp_path, settings=settings('jwks = "keys.json"')) as muster:
        assert [put(muster, token(algorithm), port) for port, algorithm in enumerate(KEYS, 1)] == ["ok"] * 3
        unnamed = jwt.encode(jwt.decode(token(), options={"verify_signature": False}), KEYS["ES256"], "ES256")
        assert put(muster, unnamed) == "ok"
        for bad, reason in [
            (token(exp=int(time.time()) - 2), "has expired"),
            (token(exp=None), "has no valid `exp`"),
            (token(nbf=time.time() + 300), "is not valid yet"),
            (token(iss="https://other.example.com"), "is from another issuer"),
            (token(iss=None), "has no valid `iss`"),
            (token(aud="shop"), "is for another audience"),
            (token(sub=None), "has no valid `sub`"),
            (token(sub="a\nb"), "has no valid `sub`"),
            (token("none"), "is not signed"),
            (signed_with_the_public_key(), "names another algorithm"),
            (token("RS512", KEYS["RS256"], "RS256"), "names another algorithm"),
            (token("ES256", kid="EdDSA"), "names another algorithm"),
            (token("HS256", SECRET, "shared"), "names a key that the tracker does not have"),
            (token(key=ec.generate_private_key(ec.SECP256R1())), "has a wrong signature"),
            ("not a token", "is not a JWT"),
            (token(padding="x" * 8192), "is longer than 8 KiB"),
        ]:
            assert put(muster, bad).startswith(f"wrong_account: the account's token {reason}")

        muster.reload(settings(f'secret = "{SECRET}"'))
        eventually(lambda: put(muster, token("HS256", SECRET)) == "ok")
        assert "another algorithm" in put(muster, unnamed)


def test_keys_are_followed_and_unknown_ones_cause_few_fetches(tmp_path, login):
    with run_muster(tmp_path, settings=login.settings) as muster:
        old, started = token(), time.monotonic()
        assert put(muster, old) == "ok"
        assert all("names a key" in put(muster, token(kid=f"made-up-{n}")) for n in range(100))
        assert login.requests <= 2 + (time.monotonic() - started) / 5

        login.keys = key_set("EdDSA")
        eventually(lambda: put(muster, token("EdDSA"), 1) == "ok")
        assert "names a key" in put(muster, old)


def test_an_outage_of_the_keys_unlists_nobody(tmp_path, login):
    with run_muster(tmp_path, settings=login.settings) as muster:
        assert put(muster, token()) == "ok"
        login.keys = None
        eventually(lambda: put(muster, token(kid="new"), 1).startswith("accounts_unavailable"))
        assert put(muster, token(sub="bo"), 2) == "ok"
        muster.until_saved("ada-ES256")

    # A front end that starts during the outage has no keys at all.
    with run_muster(tmp_path, settings=login.settings) as muster:
        assert put(muster, token()) == "ok"
        assert put(muster, token(sub="cy"), 3).startswith("accounts_unavailable")
        login.keys = key_set("ES256")
        eventually(lambda: put(muster, token(sub="cy"), 3) == "ok")


def test_the_guide_works(tmp_path):
    guide = (Path(__file__).parents[2] / "docs/accounts.md").read_text()
    blocks = {language: re.findall(f"```{language}\n(.*?)```", guide, re.S) for language in ["toml", "python", "sh"]}
    (tmp_path / "sign.py").write_text(blocks["python"][0])
    with run_muster(tmp_path, settings=blocks["toml"][0]) as muster:
        path = f"{Path(sys.executable).parent}:{TARGET / 'debug'}:{os.environ['PATH']}"
        environment = os.environ | {"PATH": path, "MUSTER_ADMIN": muster.admin, "MUSTER_ADMIN_TOKEN": muster.token}
        script = "".join(blocks["sh"]).replace("https://tracker.example.com", f"http://{muster.http}")
        printed = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, env=environment, text=True)
        assert "Ada's game" in printed and "player-4711" in printed
        assert muster.listed("mygame", "") == []
