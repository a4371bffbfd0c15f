"""A pure planner for derived work: which outputs of a graph of your own are stale."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from truesync._native import plan_dependencies
from truesync._values import ReadOnlyDict

__all__ = ["DependencyPlan", "DependencyUpdate", "Derivation", "Reason", "Receipt", "plan_dependency_updates"]


@dataclass(frozen=True, kw_only=True)
class Derivation:
    """An output, the sources and other outputs that it reads, and the version of the code that builds it."""

    output: str
    inputs: tuple[str, ...]
    version: str

    def __post_init__(self) -> None:
        if isinstance(self.inputs, str):
            raise TypeError("inputs is one string; pass a list of names")
        object.__setattr__(self, "inputs", tuple(self.inputs))


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """The record of a completed build: the fingerprints of its `inputs` and the `fingerprint` of its output."""

    output: str
    inputs: Mapping[str, str] = field(hash=False)
    version: str
    fingerprint: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "inputs", ReadOnlyDict(self.inputs))


class Reason(NamedTuple):
    """Why an output is not reused, and the input concerned."""

    kind: Literal["no_receipt", "version_changed", "input_changed", "input_pending", "input_gone"]
    input: str | None


@dataclass(frozen=True)
class DependencyUpdate:
    """The planned `action` for `output`. After a rebuild, store `inputs` in its `Receipt`."""

    output: str
    action: Literal["reuse", "rebuild", "wait", "blocked"]
    reasons: tuple[Reason, ...]
    inputs: Mapping[str, str] = field(hash=False)


@dataclass(frozen=True)
class DependencyPlan:
    """`updates` is in topological order. `retired` lists the outputs that have a receipt but no derivation."""

    updates: tuple[DependencyUpdate, ...]
    retired: tuple[str, ...]


def plan_dependency_updates(
    sources: Mapping[str, str], derivations: Iterable[Derivation], receipts: Iterable[Receipt] = ()
) -> DependencyPlan:
    """`sources` has the fingerprint of every current input. A cycle or a second producer raises `PlanError`."""
    updates, retired = plan_dependencies(
        dict(sources),
        [(derivation.output, derivation.inputs, derivation.version) for derivation in derivations],
        [(receipt.output, dict(receipt.inputs), receipt.version, receipt.fingerprint) for receipt in receipts],
    )
    planned = (
        DependencyUpdate(output, action, tuple(map(Reason._make, reasons)), ReadOnlyDict(inputs))
        for output, action, reasons, inputs in updates
    )
    return DependencyPlan(tuple(planned), tuple(retired))
