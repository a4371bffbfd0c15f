"""Names the model of a custom embedder. Vectors are reused and compared only under an equal name."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from truesync.errors import ConfigurationError

# The attributes in which the integrations of LangChain and LlamaIndex name their model.
NAME_ATTRIBUTES = ("model", "model_name", "model_id", "model_path", "deployment", "azure_deployment")
# The attributes that change a document's vector for the same model.
SETTING_ATTRIBUTES = (
    "dimensions",
    "output_dimensionality",
    "encode_kwargs",
    "embed_instruction",
    "text_instruction",
)
# The default `model_name` in LlamaIndex.
PLACEHOLDER_NAME = "unknown"
MAX_NAME_LENGTH = 500

PROBE_TEXT = "How many days does a refund take? 返金 2024"
PROJECTION_COUNT = 8
# The root mean square difference of the projections approximates the distance between the unit vectors. This value
# corresponds to a cosine similarity of 0.999, since hosted models do not return exactly the same vector twice.
MAX_DISTANCE = 0.045


def validate_model_name(name: str) -> str:
    if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= MAX_NAME_LENGTH):
        raise ConfigurationError(f"set model_name= to a string of 1 to {MAX_NAME_LENGTH} printable characters")
    return name


def get_declared_name(embedder: object) -> str | None:
    """Returns the class and the model attributes of `embedder`, or `None` if no attribute names a model."""
    values = [getattr(embedder, attribute, None) for attribute in NAME_ATTRIBUTES]
    names = dict.fromkeys(value for value in values if isinstance(value, str) and value not in ("", PLACEHOLDER_NAME))
    if not names:
        return None
    parts = [type(embedder).__name__, *names]
    for attribute in SETTING_ATTRIBUTES:
        if value := getattr(embedder, attribute, None):
            parts.append(f"{attribute}={json.dumps(value, sort_keys=True, default=str)}")
    return " ".join(parts)


def compute_probed_name(
    embedder: object, embed_text: Callable[[str], Sequence[float]], stored_names: Iterable[str]
) -> str:
    """Returns a name that includes projections of the vector of `PROBE_TEXT`, or the stored name that is that close.

    The name of a function does not identify its model: a global or a closure variable may select it.
    """
    vector = embed_text(PROBE_TEXT)
    prefix = f"{getattr(embedder, '__name__', type(embedder).__name__)}/{len(vector)} probe="
    projections = project_vector(vector)
    for name in stored_names:
        if name.startswith(prefix) and is_close(projections, name.removeprefix(prefix)):
            return name
    return prefix + ",".join(f"{projection:.3f}" for projection in projections)


def is_same_model(embedder: Any, stored_name: str) -> bool | None:
    """Whether the LangChain `embedder` is the model `stored_name`. Returns `None` if the name cannot tell."""
    declared_name = get_declared_name(embedder)
    if declared_name and stored_name.startswith(f"{type(embedder).__name__} "):
        return declared_name == stored_name
    prefix, separator, stored_projections = stored_name.rpartition(" probe=")
    if not separator:
        return None
    try:
        (vector,) = embedder.embed_documents([PROBE_TEXT])
    except Exception:
        # Deletes must not depend on an embedder.
        return None
    return prefix.endswith(f"/{len(vector)}") and is_close(project_vector(vector), stored_projections)


def project_vector(vector: Sequence[float]) -> list[float]:
    """Projects the normalized `vector` on `PROJECTION_COUNT` fixed pseudorandom vectors of signs."""
    norm = math.hypot(*vector) or 1.0
    sign_bytes = hashlib.shake_128(b"truesync").digest(len(vector))
    return [
        sum(value if signs >> bit & 1 else -value for value, signs in zip(vector, sign_bytes, strict=True)) / norm
        for bit in range(PROJECTION_COUNT)
    ]


def is_close(projections: list[float], stored_text: str) -> bool:
    try:
        distance = math.dist(projections, [float(text) for text in stored_text.split(",")])
    except ValueError:
        return False
    return distance / math.sqrt(PROJECTION_COUNT) <= MAX_DISTANCE
