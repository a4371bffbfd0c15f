"""Times first loads from mock servers with 50 ms latency. Under scripts/with-s3, also compares with rclone."""

import argparse
import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from measure import aggregate_costs, measure_command
from slow_server import SlowServer

FILES = [f"{number:04}.md" for number in range(800)]
TEXT = b"Some text. " * 200


def mock_s3(path: str) -> object:
    entry = "<Contents><Key>{}</Key><Size>1</Size><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
    listing = f"<ListBucketResult>{''.join(map(entry.format, FILES))}</ListBucketResult>"
    return listing.encode() if "list-type" in path else TEXT


def mock_github(path: str) -> object:
    if "/trees/" in path:
        return {"truncated": False, "tree": [dict(path=name, mode="100644", type="blob", sha="1") for name in FILES]}
    return b"1" if "/commits/" in path else TEXT


def mock_gdrive(path: str) -> object:
    url = urlsplit(path)
    if url.path == "/files":
        return {"files": [dict(id=name, name=name, mimeType="text/plain", permissions=[]) for name in FILES]}
    root = dict(id="x", name="x", mimeType="application/vnd.google-apps.folder", permissions=[], startPageToken="1")
    return TEXT if "alt" in parse_qs(url.query) else root


def mock_msgraph(path: str) -> object:
    if path.endswith("delta"):
        return {"value": [dict(id=name, name=name, file={}) for name in FILES], "@odata.deltaLink": "/"}
    return TEXT if path.endswith("content") else {"id": "root", "value": []}


def measure_first_load(
    binary: Path, source: str, settings: str, concurrency: int, mock: Callable[[str], object]
) -> None:
    server = SlowServer(lambda path, _: body if isinstance(body := mock(path), bytes) else json.dumps(body).encode())
    name = mock.__name__.removeprefix("mock_")
    Path("truesync.toml").write_text(f"sources.{name} = {{ from = '{source}', base_url = '{server.url}', {settings} }}")
    seconds = measure_command([binary, "sync"]).seconds
    print(f"{name:8} {server.get_utilization(concurrency, seconds):.0%} of what {concurrency} requests at a time allow")


def measure_unchanged_bucket(binary: Path, endpoint: str, count: int) -> None:
    for number in range(count):
        Path(f"copy/{number // 100}").mkdir(parents=True, exist_ok=True)
        Path(f"copy/{number // 100}/{number}.md").write_text(f"text {number}")
    subprocess.run(["rclone", "copy", "--transfers", "16", "--no-check-dest", "copy", "s3:bench"], check=True)
    Path("truesync.toml").write_text(f"sources.bucket = {{ from = 's3://bench', base_url = '{endpoint}' }}")
    measure_command([binary, "sync"])
    truesync_seconds = aggregate_costs([measure_command([binary, "sync"]) for _ in range(5)]).seconds
    print(f"unchanged bucket of {count}: {truesync_seconds:.2f} s")
    for flags in [[], ["--checksum"], ["--fast-list", "--checksum"], ["--fast-list", "--size-only"]]:
        rclone_seconds = aggregate_costs(
            [measure_command(["rclone", "sync", *flags, "s3:bench", "copy"]) for _ in range(3 if flags else 1)]
        ).seconds
        print(f"  rclone sync {' '.join(flags):26} {rclone_seconds:.2f} s, {rclone_seconds / truesync_seconds:.1f} x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=20_000)
    parser.add_argument("--binary", type=Path, default=Path("target/release/truesync"))
    arguments = parser.parse_args()
    binary = arguments.binary.resolve()
    os.environ["MOCK_TOKEN"] = "none"
    token = "token_env = 'MOCK_TOKEN'"
    with tempfile.TemporaryDirectory() as temp_directory:
        os.chdir(temp_directory)
        measure_first_load(binary, "s3://b", "anonymous = true", 16, mock_s3)
        measure_first_load(binary, "github:o/r", "content = ['files']", 8, mock_github)
        measure_first_load(binary, "gdrive:x", token, 8, mock_gdrive)
        measure_first_load(binary, "msgraph:x", token, 8, mock_msgraph)
        if endpoint := os.environ.get("TRUESYNC_TEST_S3"):
            measure_unchanged_bucket(binary, endpoint, arguments.objects)


if __name__ == "__main__":
    main()
