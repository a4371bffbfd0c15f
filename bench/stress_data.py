"""Seeded worst-case data: random ids, ACLs and metadata, tiny and large bodies, flat and deep directories."""

import csv
import json
import random
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from corpus import generate_text

Record = dict[str, Any]
LARGE_FILE_CHARS = 20_000_000


def generate_records(count: int, revision: int = 1, step: int = 1) -> Iterator[Record]:
    """Every `step`th of `count` records. A tenth have a tiny body, and the rest about 500 characters."""
    text, rng = generate_text(), random.Random(3)
    for number in range(count):
        name, bits = f"{rng.getrandbits(128):032x}", rng.getrandbits(64)
        if number % step:
            continue
        start, length = bits % (len(text) // 2), (bits >> 20) % (1000 if number % 10 else 8)
        groups = [{"kind": "group", "identifier": f"team-{bits >> shift & 255}"} for shift in range(1 + bits % 3)]
        yield {
            "id": name,
            "title": text[start : start + 30],
            "body": f"{text[start : start + length]} {revision}",
            "updated_at": f"2026-{1 + bits % 12:02}-{1 + bits % 28:02}T09:30:00+01:00",
            "acl": {"visibility": "restricted", "principals": groups},
            "metadata": {"views": bits % 9999, "tags": [name[:4], name[4:9]], "score": bits % 100 / 8},
        }


def write_jsonl(path: Path, rows: Iterable[Record]) -> None:
    with path.open("w", encoding="utf-8") as out:
        out.writelines(json.dumps(row) + "\n" for row in rows)


def write_in_order(path: Path, feed: Path) -> None:
    """Copies the lines of `feed` to `path`, with ascending ids of the same length."""
    with feed.open("rb") as lines, path.open("wb") as out:
        out.writelines(b'{"id": "%032d",%b' % (number, line.partition(b",")[2]) for number, line in enumerate(lines))


def write_csv(path: Path, rows: Iterable[Record]) -> None:
    with path.open("w", encoding="utf-8", newline="") as out:
        writer = csv.writer(out)
        writer.writerow(next(generate_records(1)))
        writer.writerows([cell if isinstance(cell, str) else json.dumps(cell) for cell in row.values()] for row in rows)


def write_directory(root: Path, count: int, depth: int) -> None:
    """Each level has three directories, and only the last has files."""
    rng, created_directories = random.Random(4), set()
    for number in range(count):
        directory = "/".join([str(root), *(f"d{number // 10 // 3**level % 3}" for level in range(depth))])
        if directory not in created_directories:
            created_directories.add(directory)
            Path(directory).mkdir(parents=True)
        with open(f"{directory}/{rng.getrandbits(64):x}.md", "wb", buffering=0) as out:
            out.write(b"Note %d" % number)


def write_large_files(root: Path, count: int) -> None:
    root.mkdir()
    text = generate_text()
    for number in range(count):
        (root / f"{number}.md").write_text((text[number:] * 10)[:LARGE_FILE_CHARS], encoding="utf-8")


def write_sources(root: Path, source_count: int) -> None:
    """Writes a truesync.toml with `source_count` sources, each a directory of ten files."""
    for number in range(source_count):
        write_directory(root / f"s{number}", 10, 0)
    tables = (f'[sources.s{number}]\nfrom = "s{number}"\n' for number in range(source_count))
    (root / "truesync.toml").write_text("".join(tables))
