"""A loopback server with PyPI's rules for trusted publishing, attestations and old releases."""

import base64
import datetime
import email.policy
import hashlib
import http.server
import json
import re
import ssl

import jwt
import trustme
from pypi_attestations import Attestation, Distribution, GitHubPublisher, VerificationError

from support.fake_github import REPOSITORY
from support.fake_sigstore import TOKEN_KEY, WORKFLOW, JsonHandler

API_TOKEN, MINTED_TOKEN = "pypi-st0red", "pypi-m1nted"
#: The login of the `pypiserver` fixture.
LOGIN = {"TWINE_USERNAME": "me", "TWINE_PASSWORD": "pypi-s3cr3t"}


class PyPI(http.server.ThreadingHTTPServer):
    """It serves TLS, which twine needs for a token, with a certificate from `authority`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), JsonHandler)
        self.authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.authority.issue_cert("127.0.0.1").configure_cert(tls)
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_port}"
        #: The files as the simple API lists them, and the types of each upload's attestations.
        self.files, self.uploads = [], {}

    def add_file(self, name, content=b"", *, hours_ago=0, **fields):
        when = datetime.datetime.now(datetime.UTC) - datetime.timedelta(hours=hours_ago)
        hashes = {"sha256": hashlib.sha256(content).hexdigest()}
        file = {"filename": name, "url": name, "hashes": hashes}
        self.files.append(file | {"upload-time": f"{when:%Y-%m-%dT%H:%M:%S.%f}Z"} | fields)

    def route(self, request):
        if request.path == "/_/oidc/audience":
            return 200, {"audience": "pypi"}
        if request.path == "/_/oidc/mint-token":
            jwt.decode(json.loads(request.body)["token"], TOKEN_KEY, ["HS256"], audience="pypi")
            return 200, {"success": True, "token": MINTED_TOKEN}
        if request.path == "/legacy/":
            return self.upload(request)
        if request.path == "/simple/demo/" and self.files:
            # PyPI picks HTML, which has no upload times, unless JSON is ranked above it.
            if re.search(r"html\s*(,|$)", request.headers["Accept"]):
                return 406, {}
            page = {"meta": {"api-version": "1.1"}, "name": "demo", "files": self.files}
            return 200, page, "application/vnd.pypi.simple.v1+json"
        return 404, {}

    def upload(self, request):
        login = base64.b64decode(request.headers["Authorization"].split()[1]).decode()
        if (token := login.removeprefix("__token__:")) not in {API_TOKEN, MINTED_TOKEN}:
            return 403, {}
        head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
        form = email.message_from_bytes(head + request.body, policy=email.policy.HTTP)
        parts = {part["Content-Disposition"].params["name"]: part for part in form.iter_parts()}
        name, content = parts["content"].get_filename(), parts["content"].get_payload(decode=True)
        given = json.loads(parts["attestations"].get_payload()) if "attestations" in parts else []
        if given and token != MINTED_TOKEN:
            return 400, {"message": "Attestations need trusted publishing"}
        file = Distribution(name=name, digest=hashlib.sha256(content).hexdigest())
        publisher = GitHubPublisher(repository=REPOSITORY, workflow=WORKFLOW)
        try:
            self.uploads[name] = [
                Attestation.model_validate(fields).verify(publisher, file, offline=True)[0]
                for fields in given
            ]
        except VerificationError as error:
            return 400, {"message": " ".join(str(error).split())}
        self.add_file(name, content)
        return 200, {}
