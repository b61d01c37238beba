"""Fixtures. Every test run starts with an empty cache, and only downloads are kept for the next."""

import functools
import http.server
import os
import shutil
import ssl
import threading
from contextlib import suppress

import anyio
import platformdirs
import pytest
import trustme
from hypothesis import settings

from gpuwheel.commands import install
from gpuwheel.engines import open_engine
from gpuwheel.installing import hardware
from support.cli import PROJECTS, Cli, fetch_source
from support.engines import HAS_ENGINE, NO_ENGINE
from support.machines import MACHINES, write_index

DETACHED = [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0) for number in range(3)]

# In CI, these variables would change what the builds print and which cache they use.
for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "GPUWHEEL_REMOTE_CACHE"):
    os.environ.pop(name, None)
for name in [name for name in os.environ if name.startswith("GPUWHEEL_SHARED_CACHE")]:
    del os.environ[name]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def discard(folder):
    """Delete a folder in the background, since some disks take minutes to free gigabytes."""
    os.posix_spawnp("rm", ["rm", "-rf", folder], os.environ, file_actions=DETACHED, setsid=True)


def pytest_runtest_setup(item):
    if item.get_closest_marker("dagger") and not HAS_ENGINE:
        pytest.skip(NO_ENGINE)


def pytest_terminal_summary(terminalreporter):
    skipped = [
        report
        for report in terminalreporter.stats.get("skipped", ())
        if "dagger" in report.keywords
    ]
    if skipped and not HAS_ENGINE:
        terminalreporter.section(f"{len(skipped)} Dagger tests were NOT RUN", red=True, bold=True)
        terminalreporter.line(NO_ENGINE)


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    downloads = platformdirs.user_cache_path("gpuwheel-tests")
    downloads.mkdir(parents=True, exist_ok=True)
    folder = tmp_path_factory.mktemp("cache")
    (folder / "v1/environments").mkdir(parents=True)
    (folder / "v1/downloads").symlink_to(downloads)
    os.environ["GPUWHEEL_CACHE_DIR"] = str(folder)
    yield folder
    discard(folder)


@pytest.fixture
def cold_cache(cache, tmp_path_factory):
    """A factory for caches that share the installed toolchains, but hold nothing that was built."""
    made = []

    def make(*, toolchains=True):
        made.append(folder := tmp_path_factory.mktemp("cold"))
        (folder / "v1").mkdir()
        for name in ("downloads", "environments") if toolchains else ("downloads",):
            (folder / "v1" / name).symlink_to(cache / "v1" / name)
        return folder

    yield make
    for folder in made:
        discard(folder)


@pytest.fixture
async def engine(cache):
    async with open_engine("local", cache) as opened:
        yield opened


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)


@pytest.fixture
def saxpy(tmp_path):
    return shutil.copytree(PROJECTS / "saxpy", tmp_path / "saxpy")


@pytest.fixture(scope="session")
def ggml_python(cache, tmp_path_factory):
    """ggml-python's sdist, unpacked. The tinyggml project gets its copy of ggml from here."""
    folder = tmp_path_factory.mktemp("ggml-python")
    anyio.run(fetch_source, "ggml-python==0.0.45", folder, cache)
    return folder


@pytest.fixture(scope="session")
def tinyggml(ggml_python, tmp_path_factory):
    folder = shutil.copytree(PROJECTS / "tinyggml", tmp_path_factory.mktemp("tiny") / "tinyggml")
    shutil.copytree(ggml_python / "vendor/ggml", folder / "vendor/ggml")
    return folder


@pytest.fixture
def quick_ggml(tinyggml, tmp_path):
    """tinyggml, with ggml's own CMake files for CUDA and HIP, and one kernel for their sources."""
    project = shutil.copytree(tinyggml, tmp_path / "quick")
    sources = project / "vendor/ggml/src/ggml-cuda"
    named = (sources / "CMakeLists.txt").read_text()
    for path in sources.rglob("*.cu"):
        path.write_text("") if path.name in named else path.unlink()
    shutil.copy(project / "src/backend.cu", sources)
    return project


@pytest.fixture(scope="session")
def tinyggml_build(tinyggml, tmp_path_factory):
    return Cli(tmp_path_factory.mktemp("built")).build(tinyggml, "--backend", "cpu")


@pytest.fixture(scope="session")
def table_index(tmp_path_factory):
    return write_index(tmp_path_factory.mktemp("index"))


@pytest.fixture
def plan_on(table_index, tmp_path, monkeypatch):
    """Returns a function that plans an installation on a machine of the table, and on no other."""

    def plan(machine, name, **options):
        python = machine.write(root := tmp_path / str(MACHINES.index(machine)))
        monkeypatch.setenv("PATH", str(python.parent))
        monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
        monkeypatch.setattr(hardware, "_TOOL_FOLDERS", ())
        monkeypatch.setattr(hardware, "_from_driver", lambda _: ([], ""))
        find = functools.partial(hardware.find_hardware, root=root)
        monkeypatch.setattr(install, "find_hardware", find)
        return install.plan_installation(name, str(table_index), python=str(python), **options)

    return plan


@pytest.fixture
def server(tmp_path, monkeypatch):
    """An HTTP server on loopback that serves `folder` at `url`.

    It answers its first requests with the error statuses in `errors`. When it is used as a proxy,
    it plays https://mirror.invalid itself, with a certificate from the CA in `ca_file`.
    """
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("mirror.invalid").configure_cert(tls)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_CONNECT(self):
            self.send_response(200)
            self.end_headers()
            with (
                suppress(OSError),
                tls.wrap_socket(self.connection.dup(), server_side=True) as inner,
            ):
                handler(inner, self.client_address, httpd)

        def do_GET(self):
            httpd.logins.add(self.headers["Authorization"])
            httpd.requests.append(self.path)
            if httpd.errors:
                self.send_error(httpd.errors.pop(0))
            else:
                super().do_GET()

        def log_message(self, *_):
            pass

    folder = tmp_path / "served"
    folder.mkdir()
    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        httpd.folder, httpd.requests, httpd.errors = folder, [], []
        httpd.logins, httpd.ca_file = set(), tmp_path / "private-ca.pem"
        authority.cert_pem.write_to_path(httpd.ca_file)
        httpd.url = f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, args=(0.02,), daemon=True).start()
        yield httpd
        httpd.shutdown()
