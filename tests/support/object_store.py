"""A real server for the shared cache: rclone on loopback, with TLS and a login."""

import re
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import trustme

from gpuwheel.base.network import ca_file
from gpuwheel.engines.values import Environment
from gpuwheel.locks.solve import solve
from support.cli import wait_for

SECRET = "s3cr3t-of-the-store"
_solved = []


@asynccontextmanager
async def object_store(engine, folder, protocol):
    """Serve `folder` over `s3` or `webdav`, and yield the variables that make gpuwheel use it."""
    _solved[:] = _solved or await solve(["rclone ==1.73.3"])
    await engine.install(environment := Environment(mount="server", packages=tuple(_solved)))
    (folder / "files/bucket/team").mkdir(parents=True)
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "key")
    # The package index may need the machine's own authorities.
    (folder / "ca").write_bytes(authority.cert_pem.bytes() + Path(ca_file()).read_bytes())
    logins = {"s3": [f"--auth-key=team,{SECRET}"], "webdav": ["--user=me", f"--pass={SECRET}"]}
    argv = [engine.folder_of(environment) / "bin/rclone", "serve", protocol, folder / "files"]
    argv += ["--addr=127.0.0.1:0", "--config=", f"--cert={folder}/key", f"--key={folder}/key"]
    argv += ["--dir-cache-time=0", f"--cache-dir={folder}", f"--log-file={folder}/log"]
    (folder / "log").touch()
    with subprocess.Popen([*argv, *logins[protocol]]) as process:
        try:
            host = wait_for(lambda: re.search(r"127\.0\.0\.1:\d+", (folder / "log").read_text()))[0]
            variables = {
                "s3": {
                    "GPUWHEEL_SHARED_CACHE": "s3://bucket/team",
                    "AWS_ENDPOINT_URL": f"https://{host}",
                    "AWS_ACCESS_KEY_ID": "team",
                    "AWS_SECRET_ACCESS_KEY": SECRET,
                },
                "webdav": {"GPUWHEEL_SHARED_CACHE": f"https://me:{SECRET}@{host}/bucket/team"},
            }
            yield variables[protocol] | {"SSL_CERT_FILE": str(folder / "ca")}
        finally:
            process.terminate()
