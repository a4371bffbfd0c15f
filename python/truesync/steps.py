"""User-defined derivation steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple


class StepInput(NamedTuple):
    """The argument of a step's function. The output is recomputed when `title` or `body` changes."""

    source_id: str
    external_id: str
    title: str
    body: str


@dataclass(frozen=True)
class Step:
    """`function` computes one row of `outputs` for each document. A new `version` recomputes all of them."""

    name: str
    version: str
    function: Callable[[StepInput], str]


class StepCallback:
    """Calls a step for the engine, and keeps the first exception that it raises."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.exception: BaseException | None = None

    def __call__(self, *fields: str) -> tuple[bool, str]:
        try:
            text = self.step.function(StepInput(*fields))
            str.encode(text)
        except Exception as exception:
            self.exception = self.exception or exception
            # The reason is stored, so omit the exception's message, which may contain a secret.
            return False, f"the step raised {type(exception).__name__}, or gave no text"
        except BaseException as interruption:
            self.exception = interruption
            raise
        return True, text
