"""Tests that the game API and the admin API conform to their OpenAPI documents."""

import subprocess
import sys
from pathlib import Path

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "negative_data_rejection",
]


def schemathesis(address, bearer, directory, *options):
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"http://{address}/openapi.json"]
    command += [f"--checks={','.join(CHECKS)}", f"--header=Authorization: Bearer {bearer}", *options]
    command += ["--phases=examples,coverage,fuzzing", "--max-examples=40", "--seed=1"]
    assert subprocess.run(command, cwd=directory, check=False).returncode == 0


def test_the_game_api(muster, tmp_path):
    muster.register("mygame", "127.1.0.1", name="One", meta={"a": "b"})
    # Exclude the event streams, because Schemathesis would wait for them to end.
    schemathesis(muster.http, muster.key, tmp_path, "--exclude-path-regex=(events|port./joins)$")


def test_the_admin_api(muster, tmp_path):
    muster.register("mygame", "127.1.0.1", name="One", meta={"a": "b"})
    schemathesis(muster.admin, muster.token, tmp_path)
