"""Seeded documents for the benchmarks, as a directory or as JSON lines."""

import json
import random
from collections.abc import Iterator
from pathlib import Path

LETTERS = "etaoinshrdlucmfwypvbgk"
TEXT_CHARS = 2 << 20


def generate_text() -> str:
    """Returns paragraphs of random words, with some quotes and non-ASCII characters that need escaping."""
    rng = random.Random(1)
    words = ["".join(rng.choices(LETTERS, k=rng.randint(2, 9))) for _ in range(8000)]
    words += ["über", "“so”", '"cited"', "東京"] * 4
    paragraphs = (" ".join(rng.choices(words, k=rng.randint(15, 90))) + "." for _ in range(8000))
    return "\n\n".join(paragraphs)[:TEXT_CHARS]


def generate_documents(count: int, mean_chars: int, revision: int = 0) -> Iterator[tuple[str, str]]:
    """Yields (id, body). Each later `revision` edits 0.5% of the documents and replaces another 0.25%."""
    text, rng = generate_text(), random.Random(2)
    for number in range(count):
        length = min(int(rng.expovariate(1 / mean_chars)) + 20, len(text) // 2)
        start = rng.randrange(len(text) - length)
        name, body = f"part{number // 100:05}/page{number}", text[start : start + length]
        if 0 < number % 200 <= revision:
            body += " Edited."
        if 100 < number % 400 <= 100 + revision:
            name, body = name + "-new", "Replaced. " + body
        yield name + ".md", body


def write_jsonl(path: Path, count: int, revision: int = 0) -> None:
    with path.open("w", encoding="utf-8") as out:
        for name, body in generate_documents(count, 1000, revision):
            out.write(json.dumps({"id": name, "title": name, "body": body}) + "\n")


def write_directory(root: Path, count: int, revision: int = 0) -> None:
    """Writes only the files that differ from the previous `revision`."""
    previous_documents = generate_documents(count, 4000, max(revision - 1, 0))
    for old, (name, body) in zip(previous_documents, generate_documents(count, 4000, revision), strict=True):
        if revision == 0 or old != (name, body):
            (root / old[0]).unlink(missing_ok=True)
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(body, encoding="utf-8")


def read_documents(source: Path) -> Iterator[tuple[str, str]]:
    """Yields the current (id, body) pairs of `source`, a directory or a JSON-lines file."""
    if source.is_dir():
        for path in source.rglob("*.md"):
            yield str(path.relative_to(source)), path.read_text(encoding="utf-8")
        return
    with source.open(encoding="utf-8") as lines:
        for record in map(json.loads, lines):
            yield record["id"], record["body"]
