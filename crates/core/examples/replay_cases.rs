//! Replays recorded planner cases, and exits with 1 unless all pass.
//!
//! ```text
//! cargo run -p truesync-core --example replay_cases -- CASES.jsonl
//! ```
//!
//! Each line is `{"name", "steps"}` and starts from an empty state. A step is `{"source_id", "mode",
//! "configuration_fingerprint", "page", "expect"}`; documents and tombstones may omit default fields.
//! `expect` is either `{"error": kind}`, which leaves the state unchanged, or the output of [`describe_plan`].

use std::{collections::BTreeSet, env, error::Error, fs, process::ExitCode};

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use truesync_core::*;

type BoxResult<T> = Result<T, Box<dyn Error>>;

#[derive(Deserialize)]
struct Case {
    name: String,
    steps: Vec<Step>,
}

#[derive(Deserialize)]
struct Step {
    source_id: String,
    mode: SyncMode,
    configuration_fingerprint: String,
    page: PageInput,
    expect: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PageInput {
    upserts: Vec<DocumentInput>,
    tombstones: Vec<TombstoneInput>,
    unchanged: Vec<String>,
    next_cursor: Option<String>,
    next_checkpoint: Option<String>,
    snapshot_complete: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct DocumentInput {
    source_id: String,
    external_id: String,
    title: String,
    body: String,
    revision: String,
    provider_revision: String,
    updated_at: String,
    source_url: String,
    acl: AclInput,
    // Raw, because key order and long integers are part of what a case checks.
    metadata: Option<Box<RawValue>>,
}

// `DocumentAcl` requires `visibility`, but a case may omit it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AclInput {
    visibility: Visibility,
    principals: BTreeSet<Principal>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TombstoneInput {
    source_id: String,
    external_id: String,
    reason: Option<String>,
}

impl DocumentInput {
    fn build(self) -> Result<KnowledgeDocument, InvalidValue> {
        KnowledgeDocument::builder(self.source_id, self.external_id)
            .title(self.title)
            .body(self.body)
            .revision(self.revision)
            .provider_revision(self.provider_revision)
            .updated_at_text(&self.updated_at)?
            .source_url(self.source_url)
            .acl(DocumentAcl { visibility: self.acl.visibility, principals: self.acl.principals })
            .metadata(Metadata::parse(self.metadata.as_deref().map_or("{}", RawValue::get))?)
            .build()
    }
}

impl TombstoneInput {
    fn build(self) -> Result<Tombstone, InvalidValue> {
        let tombstone = Tombstone::new(self.source_id, self.external_id)?;
        Ok(Tombstone { reason: self.reason.unwrap_or(tombstone.reason), ..tombstone })
    }
}

impl PageInput {
    fn build(self) -> Result<PollPage, InvalidValue> {
        Ok(PollPage {
            upserts: self.upserts.into_iter().map(DocumentInput::build).collect::<Result<_, _>>()?,
            tombstones: self.tombstones.into_iter().map(TombstoneInput::build).collect::<Result<_, _>>()?,
            unchanged: self.unchanged,
            next_cursor: self.next_cursor,
            next_checkpoint: self.next_checkpoint,
            snapshot_complete: self.snapshot_complete,
        })
    }
}

fn describe_plan(plan: &SyncPlan) -> Value {
    let position = plan.state.position();
    let manifest: BTreeSet<_> =
        plan.state.manifest().map(|entry| document_id(&position.source_id, &entry.external_id)).collect();
    json!({
        "upserts": plan.upserts.iter().map(KnowledgeDocument::external_id).collect::<Vec<_>>(),
        "deletes": plan.deletes.iter().map(|tombstone| [&tombstone.external_id, &tombstone.reason]).collect::<Vec<_>>(),
        "unchanged": plan.unchanged,
        "expected_generation": plan.expected_generation,
        "generation": position.generation,
        "cursor": position.cursor,
        "checkpoint": position.checkpoint,
        "active_mode": position.active_mode,
        "manifest": manifest,
    })
}

fn replay_case(line: &str) -> BoxResult<()> {
    let Case { name, steps } = serde_json::from_str(line)?;
    let mut state = SyncState::default();
    for (step_number, step) in (1..).zip(steps) {
        let run = Run {
            source_id: &step.source_id,
            mode: step.mode,
            configuration_fingerprint: &step.configuration_fingerprint,
        };
        let actual = match plan_sync(&state, &step.page.build()?, run) {
            Ok(plan) => {
                state = plan.state.clone();
                describe_plan(&plan)
            }
            Err(error) => json!({ "error": error.kind() }),
        };
        if actual != step.expect {
            return Err(format!(
                "{name}, step {step_number}\n  expected {}\n  found    {actual}",
                step.expect
            )
            .into());
        }
    }
    Ok(())
}

fn replay_all_cases() -> BoxResult<bool> {
    let path = env::args().nth(1).ok_or("usage: replay_cases CASES.jsonl")?;
    let text = fs::read_to_string(&path).map_err(|error| format!("cannot read {path}: {error}"))?;
    let (mut passed_count, mut case_count) = (0, 0);
    for (line_number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        case_count += 1;
        match replay_case(line) {
            Ok(()) => passed_count += 1,
            Err(error) => eprintln!("line {line_number}: {error}"),
        }
    }
    println!("{passed_count} of {case_count} cases agree");
    // A file with no cases is a failure.
    Ok(case_count > 0 && passed_count == case_count)
}

fn main() -> ExitCode {
    match replay_all_cases() {
        Ok(true) => return ExitCode::SUCCESS,
        Ok(false) => {}
        Err(error) => eprintln!("{error}"),
    }
    ExitCode::FAILURE
}
