"""`az://` against Azurite, Microsoft's emulator of Blob Storage."""

import base64
import gzip
import hmac
import os
import re
import subprocess
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote, urlencode

import pytest

ACCOUNT = "scratch"
KEY = b"scratch-only"
API_VERSION = "2022-11-02"
PAGE_SIZE = 1000


def build_account_sas(permissions, key=KEY):
    fields = {"sp": permissions, "ss": "b", "srt": "co", "st": "", "se": "2999-01-01T00:00:00Z"}
    fields |= {"sip": "", "spr": "", "sv": API_VERSION, "ses": ""}
    signed_text = "".join(f"{value}\n" for value in [ACCOUNT, *fields.values()])
    fields["sig"] = base64.b64encode(hmac.digest(key, signed_text.encode(), "sha256")).decode()
    return urlencode({name: value for name, value in fields.items() if value})


@pytest.fixture(scope="module")
def azurite_port(find_program, wait_until, tmp_path_factory):
    log_path = tmp_path_factory.mktemp("azurite") / "log"
    command = [find_program("azurite-blob"), "--blobHost", "127.0.0.1", "--blobPort", "0"]
    command += ["--disableTelemetry", "--inMemoryPersistence", "--silent"]
    environment = {**os.environ, "AZURITE_ACCOUNTS": f"{ACCOUNT}:{base64.b64encode(KEY).decode()}"}
    with log_path.open("w") as log:
        server = subprocess.Popen(command, cwd=log_path.parent, env=environment, stdout=log)
    try:
        yield int(wait_until(lambda: re.search(r"listens on http://127\.0\.0\.1:(\d+)", log_path.read_text()))[1])
    finally:
        server.kill()
        server.wait()


class Container:
    def __init__(self, port, name):
        self.connection = HTTPConnection("127.0.0.1", port)
        self.path = f"/{ACCOUNT}/{name}"
        self.send_request("PUT", "?restype=container&")
        base_url = f"http://127.0.0.1:{port}/{ACCOUNT}"
        Path("truesync.toml").write_text(f"sources.docs = {{ from = 'az://{name}/docs', base_url = '{base_url}' }}")

    def send_request(self, method, target, body=b"", headers=None):
        self.connection.request(method, self.path + target + build_account_sas("rwdlc"), body, headers or {})
        response = self.connection.getresponse()
        assert response.status < 300, response.read()
        response.read()

    def put_blob(self, name, content, headers=None):
        self.send_request("PUT", f"/docs/{quote(name)}?", content, {"x-ms-blob-type": "BlockBlob", **(headers or {})})

    def delete_blob(self, name):
        self.send_request("DELETE", f"/docs/{quote(name)}?")


@pytest.fixture
def container(azurite_port, request, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AZURE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", ACCOUNT)
    container = Container(azurite_port, re.sub("[^a-z]", "", request.node.name)[-60:])
    yield container
    container.connection.close()


def get_counts(reports):
    return [reports[0][name] for name in ("added", "updated", "unchanged", "deleted")]


@pytest.mark.parametrize(
    ("variable", "format_credential"),
    [
        ("AZURE_STORAGE_ACCOUNT_KEY", lambda key: base64.b64encode(key).decode()),
        ("AZURE_STORAGE_SAS_KEY", lambda key: "?" + build_account_sas("rl", key)),
    ],
    ids=["key", "sas"],
)
def test_a_container_is_synced(container, run_truesync, monkeypatch, variable, format_credential):
    monkeypatch.setenv(variable, format_credential(KEY))
    special_name = "sub/a b+c & ü%20#?.md"
    container.put_blob(special_name, b"special", {"x-ms-blob-content-disposition": "attachment; filename=ü.md"})
    container.put_blob("compressed.md", gzip.compress(b"compressed"), {"x-ms-blob-content-encoding": "gzip"})
    container.put_blob("a.md", b"first")
    assert get_counts(run_truesync("sync")) == [3, 0, 0, 0]
    assert run_truesync("show", "docs", "compressed.md")[0]["body"] == "compressed"
    container.put_blob("a.md", b"other")
    container.delete_blob(special_name)
    assert get_counts(run_truesync("sync")) == [0, 1, 1, 1]
    monkeypatch.setenv(variable, format_credential(b"wrong"))
    assert get_counts(run_truesync("sync", code=1, message="Authorization")) == [0, 0, 0, 0]


def test_a_second_page_is_listed(container, run_truesync, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", base64.b64encode(KEY).decode())
    # Images are not downloaded.
    for name in ["a.md", *(f"m{number}.png" for number in range(PAGE_SIZE)), "z.md"]:
        container.put_blob(name, b"")
    (report,) = run_truesync("sync")
    assert (report["added"], report["skipped"]) == (2, PAGE_SIZE)
