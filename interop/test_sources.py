import json
import os
import subprocess
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import pytest

S3_ENDPOINT = os.environ.get("TRUESYNC_TEST_S3", "")
POSTGRES_URL = os.environ.get("TRUESYNC_TEST_POSTGRES", "")


def get_change_counts(report):
    return {count: report[0][count] for count in ("added", "updated", "deleted") if report[0][count]}


def configure_tap(tap, settings, *arguments):
    Path("tap.json").write_text(json.dumps(settings))
    Path("truesync.toml").write_text(f"sources.tap.singer = {json.dumps([tap, '--config', 'tap.json', *arguments])}")


@pytest.mark.skipif(not S3_ENDPOINT, reason="needs an S3 server: run under scripts/with-s3")
def test_a_real_bucket_with_several_pages_is_synced(run_truesync, find_program, monkeypatch):
    def upload_documents():
        subprocess.run([find_program("rclone"), "sync", "--checksum", "docs", "s3:interop/docs"], check=True)

    Path("docs/sub").mkdir(parents=True)
    special_name = "sub/a b+c & ü%20#?.md"
    for name in [special_name, *(f"{number}.md" for number in range(1100))]:
        Path("docs", name).write_text(name)
    upload_documents()
    Path("truesync.toml").write_text(f"sources.docs = {{ from = 's3://interop/docs', base_url = '{S3_ENDPOINT}' }}")
    assert get_change_counts(run_truesync("sync")) == {"added": 1101}
    assert run_truesync("show", "docs", special_name)[0]["body"] == special_name
    Path("docs/1.md").write_text("edited")
    Path("docs", special_name).unlink()
    upload_documents()
    assert get_change_counts(run_truesync("sync")) == {"updated": 1, "deleted": 1}
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert get_change_counts(run_truesync("sync", code=1)) == {}


@pytest.mark.parametrize("batches", [False, True])
def test_tap_jsonl(run_truesync, find_program, tmp_path, batches):
    def write_rows(*lines):
        Path("rows.jsonl").write_text("\n".join(lines))

    settings = {"path": str(tmp_path / "rows.jsonl"), "primary_keys": ["id"], "stream_name": "rows"}
    if batches:
        storage = {"root": tmp_path.as_uri()}
        settings["batch_config"] = {"encoding": {"format": "jsonl", "compression": "gzip"}, "storage": storage}
    configure_tap(find_program("tap-jsonl"), settings)
    first_row, second_row = '{"id": "1", "text": "one"}', '{"id": "2", "text": "two"}'
    write_rows(first_row, second_row)
    assert get_change_counts(run_truesync("sync")) == {"added": 2}
    second_report = run_truesync("sync")
    assert (second_report[0]["mode"], get_change_counts(second_report)) == ("incremental", {})
    write_rows(first_row, second_row[:-5])
    assert get_change_counts(run_truesync("sync", "--mode", "full", code=3)) == {}
    write_rows(first_row)
    assert get_change_counts(run_truesync("sync")) == {"deleted": 1}
    assert not list(tmp_path.glob("*.gz")), "the batch files are removed"


def test_a_field_that_the_catalog_lacks_leaves_the_listing_complete(run_truesync, find_program, tmp_path):
    Path("rows.jsonl").write_text('{"id": "1", "text": "one"}\n{"id": "2", "text": "two"}\n')
    settings = {"path": str(tmp_path / "rows.jsonl"), "primary_keys": ["id"], "stream_name": "rows"}
    configure_tap(find_program("tap-jsonl"), settings)
    assert get_change_counts(run_truesync("sync")) == {"added": 2}
    # The tap infers its schema from the first row of a file only.
    Path("rows.jsonl").write_text('{"id": "3", "text": "three"}\n{"id": "1", "text": "one", "new_field": 1}\n')
    configure_tap(find_program("tap-jsonl"), {**settings, "schema_sample_records": 1})
    tap_run = subprocess.run(["tap-jsonl", "--config", "tap.json"], capture_output=True, text=True, check=True)
    assert "not found in catalog schema" in tap_run.stderr
    assert get_change_counts(run_truesync("sync", "--mode", "full")) == {"added": 1, "deleted": 1}


SORTED_TAP = """
from singer_sdk import Stream, Tap

class Rows(Stream):
    name, primary_keys, replication_key, is_sorted, STATE_MSG_FREQUENCY = "rows", ["id"], "id", True, 10
    schema = {"type": "object", "properties": {"id": {"type": "integer"}}}

    def get_records(self, context):
        first_id = self.get_starting_replication_key_value(context) or 0
        for row_id in range(first_id, 50):
            assert row_id < first_id + 45, "the quota is exhausted"
            yield {"id": row_id}

class SortedTap(Tap):
    name = "tap-sorted"

    def discover_streams(self):
        return [Rows(self)]

SortedTap.cli()
"""


def test_a_first_load_of_an_sdk_tap_resumes(run_truesync, find_program):
    python_with_sdk = str(Path(find_program("tap-jsonl")).resolve().with_name("python"))
    Path("truesync.toml").write_text(f"sources.tap.singer = {json.dumps([python_with_sdk, '-c', SORTED_TAP])}")
    assert get_change_counts(run_truesync("sync", code=1, message="quota")) == {"added": 45}
    assert get_change_counts(run_truesync("sync")) == {"added": 5}


@pytest.mark.skipif(not POSTGRES_URL, reason="needs PostgreSQL: run under scripts/with-postgres")
def test_tap_postgres(run_truesync, find_program):
    def run_sql(url, statements):
        subprocess.run(["psql", "-Xq", "-c", statements, url], check=True)

    name = f"tap_{uuid.uuid4().hex}"
    url = f"{POSTGRES_URL.rpartition('/')[0]}/{name}"
    run_sql(POSTGRES_URL, f"CREATE DATABASE {name}")
    run_sql(url, "CREATE TABLE faq (id int PRIMARY KEY, answer text); INSERT INTO faq VALUES (1, 'a'), (2, 'b')")
    account = {"host": "127.0.0.1", "port": urlsplit(url).port, "user": "guarded", "password": "scratch-only"}
    settings = {**account, "database": name, "filter_schemas": ["public"]}
    configure_tap(find_program("tap-postgres"), settings)
    assert get_change_counts(run_truesync("sync", code=1)) == {}, "no stream is selected yet"
    catalog = json.loads(subprocess.check_output(["tap-postgres", "--config", "tap.json", "--discover"]))
    for entry in catalog["streams"][0]["metadata"]:
        entry["metadata"]["selected"] = True
    Path("catalog.json").write_text(json.dumps(catalog))
    configure_tap(find_program("tap-postgres"), settings, "--catalog", "catalog.json")
    assert get_change_counts(run_truesync("sync")) == {"added": 2}
    run_sql(url, "UPDATE faq SET answer = 'new' WHERE id = 1; DELETE FROM faq WHERE id = 2")
    assert get_change_counts(run_truesync("sync")) == {"updated": 1, "deleted": 1}
    assert run_truesync("show", "tap", "public-faq:1")[0]["body"] == "answer: new\nid: 1"
