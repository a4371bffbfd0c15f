"""Kills truesync and the server at random moments. `TRUESYNC_KILL_ROUNDS` sets the number of rounds."""

import json
import os
import random
import subprocess
import time
from pathlib import Path

import pytest
from expected import assert_equals_chunks, compute_vector, list_chunks, make_acl
from servers import start_json_server

ROUND_COUNT = int(os.environ.get("TRUESYNC_KILL_ROUNDS", "12"))
MODELS = {"first": 8, "second": 12}
# OpenSearch takes 15 s to start.
SERVER_KILL_INTERVALS = {"chroma": 3, "opensearch": 12}


def embed_texts(_method, _path, _headers, body):
    request = json.loads(body)
    vectors = [compute_vector(request["model"], MODELS[request["model"]], text) for text in request["input"]]
    return 200, {"data": [{"index": number, "embedding": vector} for number, vector in enumerate(vectors)]}


def change_records(records, generator):
    for key in generator.sample(range(200), 120):
        paragraphs = [f"Paragraph {generator.randrange(999)} of {key}." for _ in range(generator.randrange(1, 5))]
        records[key] = {"id": key, "body": "\n\n".join(paragraphs), **records.get(key, {})}
        match generator.randrange(3):
            case 0:
                records[key]["body"] = "\n\n".join(paragraphs)
            case 1:
                records[key]["acl"] = make_acl(f"g{generator.randrange(9)}")
            case _:
                del records[key]
    Path("wiki.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records.values()))


@pytest.mark.parametrize(("index", "kind"), [(kind, kind) for kind in SERVER_KILL_INTERVALS], indirect=["index"])
def test_the_target_ends_exact(index, kind, request, binary_path, run_truesync):
    server, generator, records = request.getfixturevalue(kind), random.Random(1), {}
    embedder_url, delivery_seconds, interrupted_count = start_json_server(embed_texts), 0, 0
    for round_number in range(ROUND_COUNT + 1):
        model, size = list(MODELS)[round_number // 4 % 2], [30, 60][round_number // 3 % 2]
        config = "sources.wiki.from = 'wiki.jsonl'\n"
        config += f"derive = {{ chunks.size = {size}, embeddings = {{ url = '{embedder_url}', model = '{model}' }} }}\n"
        Path("prepare.toml").write_text(config)
        Path("truesync.toml").write_text(f"{config}targets.index = {{ to = '{index.target['to']}', batch_size = 10 }}")
        change_records(records, generator)
        run_truesync("sync", "--config", "prepare.toml", "--allow-deletes", "200")
        if round_number == 0:
            started = time.monotonic()
            run_truesync("deliver")
            delivery_seconds = time.monotonic() - started
            continue
        with subprocess.Popen(
            [binary_path, "deliver"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            time.sleep(generator.uniform(0, delivery_seconds))
            if round_number % SERVER_KILL_INTERVALS[kind] == 2:
                server.kill()
                server.start()
            else:
                process.kill()
        interrupted_count += process.returncode != 0
        # The other rounds pile further changes on the interrupted delivery.
        if round_number % 3 == 0 or round_number == ROUND_COUNT:
            result = subprocess.run([binary_path, "deliver", "--json"], capture_output=True, text=True, check=False)
            # A switch of indexes that the killed process left in flight can fail one more delivery.
            if "the staged index disappeared" in result.stderr:
                result = subprocess.run(result.args, capture_output=True, text=True, check=False)
            assert result.returncode == 0 and json.loads(result.stdout)["pending"] == 0, result.stderr
            assert_equals_chunks(index.read_entries().values(), list_chunks("truesync.db"))
    assert interrupted_count > 0 and index.count_indexes() == 1
    assert run_truesync("verify")[-1]["differences"] == []
