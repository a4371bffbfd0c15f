from truesync import KnowledgeDocument, PollPage, Tombstone


class InjectedError(Exception):
    pass


def raise_injected_error(*_):
    raise InjectedError


def make_document(external_id="a", body="text", source_id="wiki", **fields):
    return KnowledgeDocument(source_id=source_id, external_id=external_id, body=body, **fields)


def make_tombstone(external_id):
    return Tombstone(source_id="wiki", external_id=external_id)


def make_page(ids="", **fields):
    return PollPage(upserts=map(make_document, ids), **fields)


def make_terminal_page(ids="", **fields):
    return make_page(ids, snapshot_complete=True, **fields)


def make_records(ids):
    return [{"id": external_id, "body": f"text of {external_id}"} for external_id in ids]


def get_ids(items):
    return [item.external_id for item in items]


def get_bodies(mirror, name="wiki"):
    return {document.external_id: document.body for document in mirror.documents(name)}


def get_counts(report):
    """Returns the nonzero counts of `report`."""
    names = ("added", "updated", "unchanged", "deleted", "held", "failed")
    return {name: getattr(report, name) for name in names if getattr(report, name)}


def make_budget_records():
    """`open` is public, `pay` is for `group:hr`, and `notes` has no ACL."""
    public = {"id": "open", "title": "Meals", "body": "## Canteen\n\nThe lunch budget is fixed."}
    public.update(acl={"visibility": "public"}, source_url="https://example.com/meals")
    public.update(updated_at="2020-01-01T00:00:00Z", team="office", floor=1)
    restricted = {"id": "pay", "body": "The salary budget is secret.", "updated_at": "2026-01-01T00:00:00Z"}
    restricted.update(acl={"visibility": "restricted", "principals": [{"kind": "group", "identifier": "hr"}]})
    return [public, restricted, {"id": "notes", "body": "Notes on the budget.", "updated_at": "2020-01-01T00:00:00Z"}]
