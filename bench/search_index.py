"""Times HTML, PDF and Markdown files to searchable vectors, and a re-sync after one edit, beside the tools in peers/.

Needs peers/requirements.txt. The models are downloaded before anything is timed, and DIRECTORY is not modified.
"""

import argparse
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from measure import MTIME_MARGIN_SECONDS, aggregate_costs, measure_command

MODELS = {"truesync": "sentence-transformers/all-MiniLM-L6-v2", "truesync-static": "minishlab/potion-retrieval-32M"}
PEERS = {
    "langchain-torch": ("with_langchain_chroma", "torch"),
    "langchain-onnx": ("with_langchain_chroma", "onnx"),
    "cocoindex": ("with_cocoindex_vectors", "torch"),
}
PEER_MODEL_FILES = {
    "torch": (MODELS["truesync"], ["*.json", "model.safetensors", "vocab.txt", "README.md"]),
    "onnx": ("Xenova/all-MiniLM-L6-v2", ["onnx/model.onnx", "tokenizer.json"]),
}
SUFFIXES = {".html", ".pdf", ".md"}
# Each revision of the edited file ends with one of these paragraphs, which the query beside it must find.
PROBES = [
    ("Feed the sourdough starter with rye flour, knead the dough, and bake the loaf in a hot oven. ", "making bread"),
    ("Emperor penguins breed on the Antarctic sea ice, where the males incubate the eggs in winter. ", "polar birds"),
]
PROBE_REPEAT_COUNT = 6


def build_command(tool: str, binary: Path, source: Path, state: Path) -> list[str | Path]:
    if tool in PEERS:
        module, runtime = PEERS[tool]
        return [sys.executable, "-m", f"peers.{module}", source, state, runtime]
    return [binary, "--config", state / "truesync.toml", "--db", state / "store.db"]


def create_state(tool: str, state: Path) -> None:
    state.mkdir()
    if tool in MODELS:
        (state / "truesync.toml").write_text(f'[derive.embeddings]\nmodel = "{MODELS[tool]}"\n')


def build_sync_command(tool: str, binary: Path, source: Path, state: Path) -> list[str | Path]:
    command = build_command(tool, binary, source, state)
    return command if tool in PEERS else [*command, "sync", source]


def read_json_lines(command: list[str | Path]) -> list[Any]:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise SystemExit(f"{command[0]} failed: {result.stderr[-2000:]}")
    return [json.loads(line) for line in result.stdout.splitlines()]


def verify_index(tool: str, command: list[str | Path], state: Path, file_count: int, revision: int) -> str:
    """Exits unless the index has every file, a vector for each chunk, and only the probe of `revision`."""
    paragraph, query = PROBES[revision % len(PROBES)]
    if tool in PEERS:
        (contents,) = read_json_lines([*command, query])
        chunks, (hits,) = contents["chunks"], contents["hits"]
    else:
        with closing(sqlite3.connect(state / "store.db")) as database:
            chunks = database.execute("SELECT external_id, text, length(embedding) / 4 FROM chunks").fetchall()
        search: list[str | Path] = [*command, "search", query, "--mode", "vector", "--limit", "3", "--json"]
        hits = [hit["text"] for hit in read_json_lines(search)]
    indexed_file_count = len({path for path, _, _ in chunks})
    if indexed_file_count != file_count:
        raise SystemExit(f"{tool}: {indexed_file_count} of {file_count} files have chunks")
    vector_lengths = {length for _, _, length in chunks}
    if len(vector_lengths) != 1 or not all(vector_lengths):
        raise SystemExit(f"{tool}: expected one vector length for all chunks, found {vector_lengths}")
    if not any(paragraph.strip() in text for text in hits):
        raise SystemExit(f"{tool}: the query {query!r} did not return the edited paragraph")
    if any(other.strip() in text for other, _ in PROBES if other != paragraph for _, text, _ in chunks):
        raise SystemExit(f"{tool}: the index contains the paragraph that the edit removed")
    return f"{len(chunks):6,} chunks with vectors, {sum(len(text) for _, text, _ in chunks):9,} characters"


def download_peer_model(runtime: str) -> None:
    from huggingface_hub import snapshot_download

    repository, patterns = PEER_MODEL_FILES[runtime]
    snapshot_download(repository, allow_patterns=patterns)


def warm_up(tools: list[str], binary: Path, directory: Path) -> None:
    """Indexes one file with each tool, which downloads truesync's models and fills the page and bytecode caches."""
    source = directory / "source"
    source.mkdir(parents=True)
    (source / "page.md").write_text(PROBES[0][0])
    for tool in tools:
        create_state(tool, directory / tool)
        measure_command(build_sync_command(tool, binary, source, directory / tool))


def measure_tools(tools: list[str], binary: Path, source: Path, edit_count: int) -> dict[str, dict[str, float]]:
    """Returns the seconds of each phase and tool. For the re-sync, that is the median of `edit_count` edits."""
    files = sorted(path for path in source.rglob("*") if path.is_file())
    markdown_files = sorted((path for path in files if path.suffix == ".md"), key=lambda path: path.stat().st_size)
    if not markdown_files:
        raise SystemExit("DIRECTORY has no .md file to edit")
    edited_file = markdown_files[len(markdown_files) // 2]
    original_text = edited_file.read_text()
    seconds: dict[str, dict[str, float]] = {"First load": {}, "One edit": {}}
    for tool in tools:
        state = source.parent / tool
        create_state(tool, state)
        for phase, revisions in {"First load": range(1), "One edit": range(1, edit_count + 1)}.items():
            costs = []
            for revision in revisions:
                # The number makes the text new in each revision, so that no tool has its vector cached.
                paragraph = PROBES[revision % len(PROBES)][0] * PROBE_REPEAT_COUNT
                edited_file.write_text(f"{original_text}\n\n# Note {revision}\n\n{paragraph}({revision})\n")
                time.sleep(MTIME_MARGIN_SECONDS)
                costs.append(measure_command(build_sync_command(tool, binary, source, state)))
            summary = verify_index(tool, build_command(tool, binary, source, state), state, len(files), revisions[-1])
            cost = aggregate_costs(costs)
            seconds[phase][tool] = cost.seconds
            print(f"{phase:10} {tool:15} {cost.seconds:7.2f} s {cost.peak_mib:5.0f} MiB {summary}", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, metavar="DIRECTORY")
    parser.add_argument("--tools", nargs="+", choices=[*MODELS, *PEERS], default=[*MODELS, *PEERS])
    parser.add_argument("--edits", type=int, choices=(1, 3, 5), default=3, help="how many re-syncs to time")
    parser.add_argument("--no-download", action="store_true", help="the peers' models are in the Hugging Face cache")
    parser.add_argument("--binary", type=Path, default=Path("target/release/truesync"))
    arguments = parser.parse_args()
    os.environ |= {"PYTHONPATH": str(Path(__file__).resolve().parent), "HF_HUB_DISABLE_TELEMETRY": "1"}
    tools, binary = list(dict.fromkeys(arguments.tools)), arguments.binary.resolve()
    if not arguments.no_download:
        for runtime in {PEERS[tool][1] for tool in tools if tool in PEERS}:
            download_peer_model(runtime)
    with tempfile.TemporaryDirectory() as temp_directory:
        source = Path(temp_directory, "docs")
        for path in arguments.directory.rglob("*"):
            if path.suffix in SUFFIXES and path.is_file():
                copy = source / path.relative_to(arguments.directory)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
        warm_up(tools, binary, Path(temp_directory, "warm-up"))
        seconds = measure_tools(tools, binary, source, arguments.edits)
    for phase, by_tool in seconds.items():
        if peers := by_tool.keys() & PEERS:
            fastest = min(peers, key=lambda tool: by_tool[tool])
            for tool in sorted(by_tool.keys() & MODELS):
                print(f"{phase}: {tool} is {by_tool[fastest] / by_tool[tool]:.1f} x as fast as {fastest}")


if __name__ == "__main__":
    main()
