"""Wheels to publish, and the places to publish them."""

import functools
import hashlib
import http.server
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support.cli import REPOSITORY, wait_for
from support.fake_github import GitHub, serving
from support.wheels import TAG, tagged_wheel

TOOLKITS = {"cu126": ("cuda", "12.6"), "rocm6.4": ("rocm", "6.4")}


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch):
    """Hide a CI's variables, so that no test finds a real server's address or token."""
    for name in os.environ:
        if name.startswith(("GITHUB_", "GH_", "TWINE_", "CI_", "ACTIONS_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GITHUB_API_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("GITHUB_SERVER_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.null.Keyring")


@pytest.fixture
def built(tmp_path):
    """Writes a wheel whose module names its build, and beside it the record of a passed build."""

    def make(version="1.0", label="vulkan", *, name="demo", folder="dist", local=True, **more):
        (output := tmp_path / folder).mkdir(exist_ok=True)
        full = f"{version}+{label}" if local else version
        files = {f"{name}.py": f"BUILD = '{version} {label}'".encode(), **more.pop("files", {})}
        smoke = {"result": more.pop("result", "computed"), "detail": "the answer was 41"}
        wheel = tagged_wheel(output, files, more.pop("tag", TAG), name=name, version=full, **more)
        record = json.loads((REPOSITORY / "tests/data/record-v1.json").read_bytes())
        backend, toolkit = TOOLKITS.get(label, (label, None))
        record |= {"status": "passed", "failure": None}
        record["target"] |= {"package": name, "backend": backend + (toolkit or ""), "cpu": "avx2"}
        record["target"] |= {"toolkits": [{"backend": backend, "version": toolkit}], "ggml": None}
        smoke |= {"test": "floor", "python": "3.12", "device": "a card", "device_kind": "hardware"}
        facts = {"name": wheel.name, "sha256": hashlib.sha256(wheel.read_bytes()).hexdigest()}
        record["wheels"] = [{**facts, "size": 1, "version": full, "tags": [], "smoke": [smoke]}]
        (output / f"{wheel.stem}.record.json").write_text(json.dumps(record))
        return wheel

    return make


@pytest.fixture
def pypiserver(tmp_path):
    (folder := tmp_path / "packages").mkdir()
    (passwords := tmp_path / "passwords").write_text("me:pypi-s3cr3t\n")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["-i", "127.0.0.1", "-p", str(port), "-P", passwords, "-a", "list,update"]
    argv = [sys.executable, "-m", "pypiserver", "run", *options, "--disable-fallback", folder]

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        wait_for(is_up)
        yield f"http://127.0.0.1:{port}/"
        process.kill()


@pytest.fixture
def github():
    with serving(GitHub()) as server:
        yield server


@pytest.fixture
def site(tmp_path):
    """A file server for `tmp_path`. With `negotiates`, it gives JSON to those who ask for it."""
    kind = "application/vnd.pypi.simple.v1+json"

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if server.negotiates and self.path.endswith("/") and kind in self.headers["Accept"]:
                self.path += "index.json"
            server.requests.append(self.path)
            super().do_GET()

        def guess_type(self, path):
            return kind if path.endswith("/index.json") else super().guess_type(path)

        def log_message(self, *_):
            pass

    handler = functools.partial(Handler, directory=tmp_path)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.url, server.requests = f"http://127.0.0.1:{server.server_port}", []
    server.negotiates = False
    with serving(server):
        yield server


@pytest.fixture(scope="session")
def pip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pip")
    subprocess.run(["uv", "pip", "install", "--quiet", "--target", folder, "pip"], check=True)
    return folder / "pip"


@pytest.fixture
def install(pip, site, tmp_path, tmp_path_factory):
    """Runs commands in a new environment whose PyPI is `pypi/cpu`, and returns a module's BUILD."""

    def run(commands, module="demo"):
        home = tmp_path_factory.mktemp("user")
        venv, pypi = home / ".venv", f"{site.url}/pypi/cpu/"
        subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, venv], check=True)
        (home / "pyproject.toml").write_text('[project]\nname = "user"\nversion = "1"\n')
        env = {"PATH": f"{venv}/bin:{os.environ['PATH']}", "VIRTUAL_ENV": str(venv)}
        env |= {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": pypi, "UV_DEFAULT_INDEX": pypi}
        env |= {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "HOME": str(home), "UV_NO_SYSTEM_CONFIG": "1"}
        script = f'pip() {{ python "{pip}" "$@"; }}\n{{ {commands}\n}} >&2\n'
        script += f"python -c 'import {module}; print({module}.BUILD)'"
        result = subprocess.run(
            ["bash", "-ec", script], cwd=home, env=env, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    return run


@pytest.fixture
def tree():
    return lambda folder: {
        path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }
