"""Builds the image from deploy/Dockerfile with buildah, and runs it.

The test pulls nothing, so it makes both base images itself. That for the build is empty, and borrows this machine's
tools. That for the result has only the C library, as the real one has. In place of cargo there is a script that copies
the debug binary. With IMAGE_COMPILES=1 the real cargo runs, which takes as long as a release build.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest
from common import DEPLOY, ROOT, TARGET, run

MUSTER = TARGET / "debug/muster"
BUILD_BASE, RESULT_BASE = re.findall(r"^FROM (\S+)", (DEPLOY / "Dockerfile").read_text(), flags=re.M)


@pytest.fixture
def buildah(tmp_path):
    command = ["buildah", "--storage-driver=vfs", f"--root={tmp_path}/images", f"--runroot={tmp_path}/state"]
    yield command
    run(*command, "rm", "--all")
    run(*command, "rmi", "--all", "--force")


def make_base(buildah, name, folder, *options):
    container = run(*buildah, "from", "scratch").strip()
    run(*buildah, "copy", container, folder, "/")
    run(*buildah, "config", *options, container)
    run(*buildah, "commit", "--quiet", "--rm", container, name if "/" in name else f"docker.io/library/{name}")


def build(buildah, folder):
    tools, libraries = folder / "tools", folder / "libraries"
    for name in ["stand-in", "tmp"]:
        (tools / name).mkdir(parents=True)
    for name in ["bin", "lib", "lib64"]:
        (tools / name).symlink_to(f"usr/{name}")
    cargo_home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
    toolchain = Path(run("rustc", "--print", "sysroot").strip())
    borrowed = ["/usr", "/etc/alternatives", toolchain, MUSTER.parent]
    if os.environ.get("IMAGE_COMPILES"):
        borrowed.append(cargo_home)
    else:
        (tools / "stand-in/cargo").write_text(f"#!/bin/sh\ninstall -D {MUSTER} target/release/muster\n")
        (tools / "stand-in/cargo").chmod(0o755)
    variables = [f"PATH=/stand-in:{toolchain}/bin:/usr/bin", f"CARGO_HOME={cargo_home}", "CARGO_NET_OFFLINE=true"]
    make_base(buildah, BUILD_BASE, tools, *(f"--env={it}" for it in variables))

    for library in re.findall(r"(/\S+) \(", run("ldd", MUSTER)):
        (libraries / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, libraries / library[1:])
    make_base(buildah, RESULT_BASE, libraries, "--env=PATH=/usr/local/bin")

    options = ["--isolation=chroot", "--pull-never", "--format=docker", "--tag=muster", "--file=deploy/Dockerfile"]
    volumes = [f"--volume={path}:{path}:ro" for path in borrowed]
    run(*buildah, "bud", *options, *volumes, "--ignorefile=deploy/Dockerfile.dockerignore", ".", cwd=ROOT)
    return json.loads(run(*buildah, "inspect", "--type=image", "muster"))["Docker"]["config"]


@contextmanager
def started(buildah, image, volume):
    """Runs the image in a new container. Yields its HTTP address, and a function that runs its health check."""
    container = run(*buildah, "from", "--pull-never", "muster").strip()
    inside = [*buildah, "run", "--isolation=chroot"]
    listeners = [f"--env=MUSTER_{name}=127.0.0.1:0" for name in ["HTTP", "HTTPS", "UDP", "ADMIN"]]
    command = [
        *inside,
        *listeners,
        f"--volume={volume}:{next(iter(image['Volumes']))}",
        container,
        *image["Entrypoint"],
    ]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        addresses = {}
        while "admin" not in addresses:
            line = process.stderr.readline()
            assert line, "it has not started"
            addresses.update(re.findall(r"protocol=(\w+) address=(\S+)", line))
        pid = process.pid
        while children := "".join(it.read_text() for it in Path(f"/proc/{pid}/task").glob("*/children")).split():
            pid = int(children[0])

        def is_healthy():
            other = run(*buildah, "from", "--pull-never", "muster").strip()
            check = [*inside, f"--env=MUSTER_ADMIN={addresses['admin']}", other, *image["Healthcheck"]["Test"][1:]]
            return subprocess.run(check, capture_output=True, check=False).returncode == 0

        try:
            assert re.search(r"^Uid:\s+[1-9]", Path(f"/proc/{pid}/status").read_text(), flags=re.M)
            deadline = time.monotonic() + 30
            while not is_healthy():
                assert time.monotonic() < deadline
            yield addresses["http"]
        finally:
            os.kill(pid, signal.SIGTERM)
        assert "stopped" in process.stderr.read() and process.wait() == 0
        assert not is_healthy()


def test_the_image_lists_a_server_keeps_it_in_a_volume_and_stops_cleanly(buildah, tmp_path):
    image = build(buildah, tmp_path)
    # Docker gives a new volume the owner that its folder has in the image.
    mounted = Path(run(*buildah, "mount", run(*buildah, "from", "--pull-never", "muster").strip()).strip())
    volume = tmp_path / "volume"
    run("cp", "--archive", mounted / "var/lib/muster", volume)
    with started(buildah, image, volume) as address:
        headers = {"Authorization": "Bearer a-key-of-16-characters"}
        url = f"http://{address}/v1/games/game/servers"
        urllib.request.urlopen(
            urllib.request.Request(f"{url}/7777", b'{"name": "Kept"}', headers, method="PUT")
        ).close()
    with (
        started(buildah, image, volume) as address,
        urllib.request.urlopen(f"http://{address}/v1/games/game/servers") as it,
    ):
        assert [server["name"] for server in json.load(it)["servers"]] == ["Kept"]
