"""Synchronizes a database with external document sources.

`Mirror` is the engine, with storage included. `truesync.sync` is the pure planner, for storage of your own.
"""

from truesync import _extraction_worker
from truesync._feeds import Connector, Failed, PollRequest
from truesync._native import (
    VERSION,
    ChangeHint,
    DocumentACL,
    KnowledgeDocument,
    PollPage,
    Principal,
    Tombstone,
    canonical_document_id,
)
from truesync._values import SyncMode
from truesync.dependencies import plan_dependency_updates
from truesync.errors import (
    BrokeOff,
    ConfigurationError,
    CursorExpired,
    PlanError,
    SearchWarning,
    SyncWarning,
    TruesyncError,
)
from truesync.mirror import Mirror
from truesync.results import Change, Changes, DeriveReport, Failure, Report, SourceStatus, Verification
from truesync.search import Caller, SearchHit
from truesync.steps import Step, StepInput
from truesync.sync import SyncPlan, SyncState
from truesync.targets import DeliveryFailure, DeliveryReport, Entry, Target, TargetStatus, TargetVerification

_extraction_worker.register_worker_command()

__version__ = VERSION
__all__ = [
    "BrokeOff",
    "Caller",
    "Change",
    "ChangeHint",
    "Changes",
    "ConfigurationError",
    "Connector",
    "CursorExpired",
    "DeliveryFailure",
    "DeliveryReport",
    "DeriveReport",
    "DocumentACL",
    "Entry",
    "Failed",
    "Failure",
    "KnowledgeDocument",
    "Mirror",
    "PlanError",
    "PollPage",
    "PollRequest",
    "Principal",
    "Report",
    "SearchHit",
    "SearchWarning",
    "SourceStatus",
    "Step",
    "StepInput",
    "SyncMode",
    "SyncPlan",
    "SyncState",
    "SyncWarning",
    "Target",
    "TargetStatus",
    "TargetVerification",
    "Tombstone",
    "TruesyncError",
    "Verification",
    "canonical_document_id",
    "plan_dependency_updates",
]
