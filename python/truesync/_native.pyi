from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from os import PathLike
from typing import Any, Literal, TypeAlias, final

from typing_extensions import Self

from truesync._values import SyncMode

__all__ = [
    "VERSION",
    "ChangeHint",
    "Changes",
    "Deliverer",
    "DocumentACL",
    "Documents",
    "Engine",
    "KnowledgeDocument",
    "ManifestEntry",
    "PollPage",
    "Principal",
    "Searcher",
    "SyncPlan",
    "SyncState",
    "SyncStream",
    "Tombstone",
    "apply_sync_plan",
    "canonical_document_id",
    "coalesce_hints",
    "connector_configuration_fingerprint",
    "document_fingerprint",
    "hint_issues",
    "plan_dependencies",
    "plan_sync",
    "run_cli",
    "run_worker",
    "set_worker_command",
]

VERSION: str

_Visibility: TypeAlias = Literal["public", "connector_scope", "restricted"]
_ChangeFields: TypeAlias = tuple[str, int, KnowledgeDocument | None, str | None, str | None]

@final
class Principal:
    """A user, group or other party that the source grants access to."""

    __match_args__ = ("kind", "identifier")
    def __new__(cls, kind: str, identifier: str) -> Self: ...
    @property
    def kind(self) -> str: ...
    @property
    def identifier(self) -> str: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

@final
class DocumentACL:
    """Who may read a document. The default, `connector_scope`, means that the source provides no ACL."""

    __match_args__ = ("visibility", "principals")
    def __new__(
        cls, visibility: _Visibility = "connector_scope", principals: Iterable[Principal] | None = None
    ) -> Self: ...
    @property
    def visibility(self) -> _Visibility: ...
    @property
    def principals(self) -> tuple[Principal, ...]: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

@final
class KnowledgeDocument:
    """One version of a document. The revision defaults to the digest of the body; `updated_at` needs an offset."""

    __match_args__ = (
        "source_id",
        "external_id",
        "title",
        "body",
        "revision",
        "provider_revision",
        "updated_at",
        "source_url",
        "acl",
        "metadata",
    )
    def __new__(
        cls,
        *,
        source_id: str,
        external_id: str,
        title: str = "",
        body: str,
        revision: str | None = None,
        provider_revision: str | None = None,
        updated_at: datetime | str | None = None,
        source_url: str | None = None,
        acl: DocumentACL | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Self: ...
    @property
    def source_id(self) -> str: ...
    @property
    def external_id(self) -> str: ...
    @property
    def title(self) -> str: ...
    @property
    def body(self) -> str: ...
    @property
    def revision(self) -> str: ...
    @property
    def provider_revision(self) -> str: ...
    @property
    def updated_at(self) -> str | None: ...
    @property
    def source_url(self) -> str: ...
    @property
    def acl(self) -> DocumentACL: ...
    @property
    def metadata(self) -> Mapping[str, Any]: ...
    @property
    def document_id(self) -> str:
        """Both ids, percent-encoded and joined by a slash."""
    @property
    def content_digest(self) -> str:
        """The BLAKE3 hash of the body, in hex."""
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

@final
class Tombstone:
    """A marker that a document was deleted."""

    __match_args__ = ("source_id", "external_id", "reason")
    def __new__(cls, *, source_id: str, external_id: str, reason: str = "provider_deleted") -> Self: ...
    @property
    def source_id(self) -> str: ...
    @property
    def external_id(self) -> str: ...
    @property
    def reason(self) -> str: ...
    @property
    def document_id(self) -> str:
        """Both ids, percent-encoded and joined by a slash."""
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

@final
class PollPage:
    """One page of a listing or a change feed. Set `snapshot_complete` on the terminal page only."""

    __match_args__ = ("upserts", "tombstones", "unchanged", "next_cursor", "next_checkpoint", "snapshot_complete")
    def __new__(
        cls,
        *,
        upserts: Iterable[KnowledgeDocument] | None = None,
        tombstones: Iterable[Tombstone] | None = None,
        unchanged: Iterable[str] | None = None,
        next_cursor: str | None = None,
        next_checkpoint: str | None = None,
        snapshot_complete: bool = False,
    ) -> Self: ...
    @property
    def upserts(self) -> tuple[KnowledgeDocument, ...]: ...
    @property
    def tombstones(self) -> tuple[Tombstone, ...]: ...
    @property
    def unchanged(self) -> tuple[str, ...]: ...
    @property
    def next_cursor(self) -> str | None: ...
    @property
    def next_checkpoint(self) -> str | None: ...
    @property
    def snapshot_complete(self) -> bool: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

@final
class ChangeHint:
    """A notification that a document may have changed. It triggers a fetch; its content is not trusted."""

    __match_args__ = ("provider", "aggregate_key", "event_type", "external_id", "revision", "deleted", "metadata")
    def __new__(
        cls,
        *,
        provider: str,
        aggregate_key: str,
        event_type: str,
        external_id: str | None = None,
        revision: str | None = None,
        deleted: bool = False,
        metadata: Mapping[str, Any] | None = None,
    ) -> Self: ...
    @property
    def provider(self) -> str: ...
    @property
    def aggregate_key(self) -> str: ...
    @property
    def event_type(self) -> str: ...
    @property
    def external_id(self) -> str | None: ...
    @property
    def revision(self) -> str | None: ...
    @property
    def deleted(self) -> bool: ...
    @property
    def metadata(self) -> Mapping[str, Any]: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

@final
class ManifestEntry:
    """The planner's stored record of one document."""

    __match_args__ = ("fingerprint", "revision", "source_id", "external_id")
    def __new__(cls, *, fingerprint: str, revision: str, source_id: str, external_id: str) -> Self: ...
    @property
    def fingerprint(self) -> str: ...
    @property
    def revision(self) -> str: ...
    @property
    def source_id(self) -> str: ...
    @property
    def external_id(self) -> str: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

@final
class SyncState:
    """The durable state of one source. Commit it in the same transaction as the plan that proposed it."""

    __match_args__ = (
        "source_id",
        "configuration_fingerprint",
        "cursor",
        "checkpoint",
        "manifest",
        "full_seen",
        "active_mode",
        "generation",
        "terminal_page",
    )
    def __new__(
        cls,
        *,
        source_id: str | None = None,
        configuration_fingerprint: str | None = None,
        cursor: str | None = None,
        checkpoint: str | None = None,
        manifest: Mapping[str, ManifestEntry] | None = None,
        full_seen: Iterable[str] | None = None,
        active_mode: SyncMode | str | None = None,
        generation: int = 0,
        terminal_page: str | None = None,
    ) -> Self: ...
    @property
    def source_id(self) -> str: ...
    @property
    def configuration_fingerprint(self) -> str: ...
    @property
    def cursor(self) -> str | None: ...
    @property
    def checkpoint(self) -> str | None: ...
    @property
    def manifest(self) -> Mapping[str, ManifestEntry]: ...
    @property
    def full_seen(self) -> frozenset[str]: ...
    @property
    def active_mode(self) -> SyncMode | None: ...
    @property
    def generation(self) -> int: ...
    @property
    def terminal_page(self) -> str | None:
        """The fingerprint of the page that closed the last snapshot, if that had several pages."""
    def abandon(self) -> SyncState:
        """The state with its open run closed: nothing is reconciled, the cursor is kept and the seen set dropped."""
    def rescope(self, configuration_fingerprint: str) -> SyncState:
        """The state bound to a new scope, with no cursor. The manifest is kept."""
    def to_json(self) -> str:
        """The state as versioned JSON."""
    @staticmethod
    def from_json(text: str) -> SyncState:
        """Loads what `to_json` saved."""
    def _entry(self, document_id: str) -> ManifestEntry | None: ...
    def _count(self) -> int: ...
    def _document_ids(self) -> list[str]: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

@final
class SyncPlan:
    """What to write for one page, and the state to commit with it."""

    __match_args__ = (
        "upserts",
        "deletes",
        "unchanged",
        "state",
        "expected_generation",
        "snapshot_complete",
        "warnings",
    )
    def __new__(
        cls,
        *,
        upserts: Iterable[KnowledgeDocument] | None = None,
        deletes: Iterable[Tombstone] | None = None,
        unchanged: Iterable[str] | None = None,
        state: SyncState,
        expected_generation: int,
        snapshot_complete: bool = False,
        warnings: Iterable[str] | None = None,
    ) -> Self: ...
    @property
    def upserts(self) -> tuple[KnowledgeDocument, ...]: ...
    @property
    def deletes(self) -> tuple[Tombstone, ...]: ...
    @property
    def unchanged(self) -> tuple[str, ...]: ...
    @property
    def state(self) -> SyncState: ...
    @property
    def expected_generation(self) -> int: ...
    @property
    def snapshot_complete(self) -> bool: ...
    @property
    def warnings(self) -> tuple[str, ...]: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

@final
class SyncStream:
    """Carries state from one page to the next for `stream_sync`."""

    def __new__(cls, state: SyncState) -> Self: ...
    def plan(
        self, page: PollPage, source_id: str, mode: SyncMode | str, configuration_fingerprint: str
    ) -> SyncPlan: ...
    def finish(self) -> None: ...

_EmbedderCallback: TypeAlias = Callable[[list[str], bool], tuple[list[bytes], str | None]]

@final
class Engine:
    """The native implementation of `Mirror`. Summaries are returned as JSON."""

    def __new__(cls, db: str, directory: str | PathLike[str]) -> Self: ...
    def sync(
        self,
        name: str | None,
        settings: Mapping[str, Any],
        feed: object,
        dry_run: bool,
        allow_deletes: int,
        rescope: bool,
    ) -> str: ...
    def sync_groups(self, name: str, settings: Mapping[str, Any], rows: str | None, dry_run: bool) -> str: ...
    def fail_groups(self, name: str, exception_type: str) -> None: ...
    def derive(
        self,
        settings: Mapping[str, Any],
        functions: list[tuple[str, str, Callable[..., tuple[bool, str]]]],
        embedder: _EmbedderCallback | None,
        dry_run: bool,
    ) -> str: ...
    def status(self, name: str | None) -> str: ...
    def failures(self, name: str) -> str: ...
    def verify(self, name: str, repair: bool) -> str: ...
    def remove(self, name: str, purge: bool) -> None: ...
    def get(self, name: str, external_id: str) -> _ChangeFields | None: ...
    def documents(self, name: str) -> Documents: ...
    def changes(self, name: str, since: str) -> Changes: ...
    def close(self) -> None: ...

@final
class Deliverer:
    """Delivers to targets. `settings` has the keys of `[targets.NAME]`; with a `callback`, only `sources`."""

    def __new__(cls, engine: Engine) -> Self: ...
    def deliver(
        self, name: str, settings: Mapping[str, Any], callback: object, dry_run: bool, allow_deletes: int
    ) -> str: ...
    def verify(self, name: str, settings: Mapping[str, Any], callback: object) -> str: ...
    def repair(self, name: str, settings: Mapping[str, Any], callback: object) -> str: ...
    def forget(self, name: str) -> None: ...
    def list_statuses(self) -> str: ...
    def list_failures(self, name: str) -> str: ...

@final
class Searcher:
    """Searches with fixed `[derive]` settings. `caller` is the value of a `Caller`, or a tuple of principals."""

    def __new__(cls, engine: Engine, settings: Mapping[str, Any]) -> Self: ...
    def search(
        self,
        arguments: Mapping[str, Any],
        caller: str | tuple[str, ...],
        vector: bytes | None,
        embedder: _EmbedderCallback | None,
    ) -> str: ...
    def get_document(self, name: str, external_id: str, caller: str | tuple[str, ...]) -> KnowledgeDocument | None: ...
    def list_principals(self, principals: list[str]) -> list[str]: ...
    def list_model_names(self) -> list[str]: ...

@final
class Documents:
    """A source's documents. `take` returns the next batch, or an empty list at the end."""

    def take(self) -> list[KnowledgeDocument]: ...

@final
class Changes:
    """A source's changes up to `generation`. `take` returns the next batch, or an empty list at the end."""

    @property
    def generation(self) -> int: ...
    @property
    def position(self) -> str: ...
    def take(self) -> list[_ChangeFields]: ...

def plan_sync(
    state: SyncState, page: PollPage, source_id: str, mode: SyncMode | str, configuration_fingerprint: str = ""
) -> SyncPlan:
    """Plans one page against `state`, which is not altered. Raises `PlanError`.

    A terminal full page with no run open is a whole snapshot, and deletes all that it omits, unless it is a replay of
    the page that closed the last multi-page snapshot.
    """

def apply_sync_plan(plan: SyncPlan, transaction: object) -> None: ...
def canonical_document_id(source_id: str, external_id: str) -> str:
    """Both ids, percent-encoded and joined by a slash. Whitespace around `source_id` is ignored."""

def document_fingerprint(document: KnowledgeDocument) -> str:
    """A stable, versioned hash of all fields of `document` except its ids."""

def connector_configuration_fingerprint(configuration: Mapping[str, Any] | str) -> str:
    """Hashes `configuration`, a JSON object of the settings that select a source's scope. Omit secrets."""

def coalesce_hints(hints: Sequence[ChangeHint]) -> list[ChangeHint]:
    """The last hint of each provider and aggregate key, in order of first arrival."""

def hint_issues(
    hint: ChangeHint,
    pages: Sequence[PollPage],
    revision_matches: Callable[[str, str], object],
    external_id_matches: Callable[[str, str], object],
) -> list[tuple[str, str | None]]:
    """The kind and external id of each way in which `pages` differ from `hint`."""

def run_cli(arguments: Sequence[str]) -> int:
    """Runs the command line and returns its exit code."""

def run_worker() -> None:
    """Runs this process as an extraction worker, and then exits."""

def set_worker_command(program: str, arguments: Sequence[str], environment: dict[str, str]) -> None:
    """Sets the command that starts extraction workers. Only the first call has an effect."""

def plan_dependencies(
    sources: dict[str, str],
    derivations: list[tuple[str, tuple[str, ...], str]],
    receipts: list[tuple[str, dict[str, str], str, str]],
) -> tuple[list[tuple[str, Any, list[tuple[Any, str | None]], dict[str, str]]], list[str]]: ...
