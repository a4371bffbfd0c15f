"""ACLs, callers, vectors and queries for a corpus of real text. All are deterministic."""

import random
import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate
from zlib import crc32

import numpy
from numpy.typing import NDArray

Vectors = NDArray[numpy.float32]

DIMENSIONS = 384
GROUP_COUNT = 2000
GROUPS = [f"group:g{rank}" for rank in range(GROUP_COUNT)]
# Zipf's law: a few groups can read much of the corpus, and most can read little.
CUMULATIVE_GROUP_WEIGHTS = list(accumulate(1 / (rank + 1) for rank in range(GROUP_COUNT)))
PROJECTION = numpy.random.default_rng(0).standard_normal((1 << 15, DIMENSIONS), dtype=numpy.float32)
# The minimum length excludes most stop words.
WORD_PATTERN = re.compile(r"[a-z]{4,}")
SENTENCE_PATTERN = re.compile(r"(?<=\. )[A-Z][a-z]*(?:,? [A-Za-z]+){9,24}(?=\. )")


@dataclass(frozen=True)
class Chunk:
    external_id: str
    position: int
    text: str
    groups: list[str]


@dataclass(frozen=True)
class Caller:
    principal: str
    groups: list[str]
    chunk_indexes: list[int]
    """The chunks that the caller may read."""


@dataclass(frozen=True)
class Query:
    text: str
    vector: list[float]
    external_id: str
    """The document that `text` was taken from."""


def choose_groups(external_id: str) -> list[str]:
    """Returns the one to three groups that may read a document."""
    generator = random.Random(external_id)
    return sorted(set(generator.choices(GROUPS, cum_weights=CUMULATIVE_GROUP_WEIGHTS, k=generator.randint(1, 3))))


def create_caller(principal: str, chunks: list[Chunk], fraction: float) -> Caller:
    """Returns a member of several groups that together may read about `fraction` of `chunks`, and at least 20."""
    indexes_by_group = defaultdict(set)
    for index, chunk in enumerate(chunks):
        for group in chunk.groups:
            indexes_by_group[group].add(index)
    target_count = max(fraction * len(chunks), 20)
    groups: list[str] = []
    readable_indexes: set[int] = set()
    for group, indexes in sorted(indexes_by_group.items(), key=lambda item: -len(item[1])):
        if len(indexes) <= target_count / 5 and len(readable_indexes) < target_count:
            groups.append(group)
            readable_indexes |= indexes
    return Caller(principal, groups, sorted(readable_indexes))


def embed_texts(texts: list[str]) -> Vectors:
    """Returns unit-length random projections of word counts, so that texts on one topic form a cluster."""
    vectors = numpy.empty((len(texts), DIMENSIONS), numpy.float32)
    for index, text in enumerate(texts):
        words = WORD_PATTERN.findall(text.lower()) or [text]
        vectors[index] = PROJECTION[[crc32(word.encode()) % len(PROJECTION) for word in words]].sum(axis=0)
    vectors /= numpy.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


def sample_queries(chunks: list[Chunk], count: int) -> dict[str, list[Query]]:
    """Returns at most `count` distinct sentences of `chunks` as `long` queries, and 2 to 4 words of each as `short`."""
    generator = random.Random(0)
    external_ids: dict[str, str] = {}
    for chunk in generator.sample(chunks, len(chunks)):
        sentences = SENTENCE_PATTERN.findall(f". {' '.join(chunk.text.split())} ")
        sentences = [sentence for sentence in sentences if len(WORD_PATTERN.findall(sentence.lower())) >= 4]
        if sentences:
            external_ids[generator.choice(sentences)] = chunk.external_id
        if len(external_ids) == count:
            break
    if not external_ids:
        raise SystemExit(f"none of a caller's {len(chunks)} chunks has an English sentence to use as a query")
    queries: dict[str, list[Query]] = {"short": [], "long": []}
    for sentence, external_id in external_ids.items():
        words, word_count = WORD_PATTERN.findall(sentence.lower()), generator.randint(2, 4)
        start = generator.randint(0, len(words) - word_count)
        for kind, text in {"short": " ".join(words[start : start + word_count]), "long": sentence}.items():
            queries[kind].append(Query(text, embed_texts([text])[0].tolist(), external_id))
    return queries
