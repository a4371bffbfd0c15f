//! After random edits, deletes, ACL and membership changes, outages and kills, no mode of search returns deleted text
//! or a document that the caller may not read.
//!
//! The binary writes. One pool in this process searches, so that its caches live through every change.

use std::{
    collections::{BTreeMap, BTreeSet},
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use fastrand::Rng;
use serde_json::{Value, json};
use truesync::{
    Caller, Database, MirrorPool, Principal, SyncOptions,
    derive::Pipeline,
    search::{SearchMode, SearchQuery},
};
use truesync_testkit::scratch::ScratchDatabase;

use crate::{
    harness::{RunResult, Sandbox},
    mock_server::{Response, start_server},
};

const ROUND_COUNT: usize = 14;
const USERS: [&str; 2] = ["user:ann", "user:bo"];
const GROUPS: [&str; 3] = ["group:a", "group:b", "group:c"];

/// Pairs of a group and a member.
type Memberships = BTreeSet<(&'static str, &'static str)>;

#[derive(Clone, Debug, PartialEq)]
struct Document {
    body: String,
    /// `public`, `connector_scope` or a principal.
    reader: String,
}

struct ReferenceModel {
    rng: Rng,
    documents: BTreeMap<String, Document>,
    memberships: Memberships,
    chunk_size: usize,
    model: &'static str,
}

impl ReferenceModel {
    fn apply_random_change(&mut self) {
        let rng = &mut self.rng;
        let id = rng.u8(..12).to_string();
        let readers = [&["public"][..], &USERS, &GROUPS].concat();
        let reader = readers[rng.usize(..readers.len())].to_owned();
        // Few distinct paragraphs, so that documents with different ACLs share vectors.
        let body = (0..rng.usize(1..4))
            .map(|_| format!("common word{}", rng.u8(..15)))
            .collect::<Vec<_>>()
            .join("\n\n");
        match (rng.u8(..16), self.documents.remove(&id)) {
            (0..2, _) => {}
            (2..5, Some(document)) => drop(self.documents.insert(id, Document { reader, ..document })),
            (5..7, Some(Document { body, .. })) => {
                drop(self.documents.insert(rng.u8(..12).to_string(), Document { body, reader }))
            }
            _ => drop(self.documents.insert(id, Document { body, reader })),
        }
        // An ACL cannot become unspecified, so one id never has any.
        if let Some(document) = self.documents.get_mut("0") {
            "connector_scope".clone_into(&mut document.reader);
        }
        let members = [&USERS[..], &GROUPS].concat();
        let membership = (GROUPS[rng.usize(..GROUPS.len())], members[rng.usize(..members.len())]);
        match rng.u8(..24) {
            0 => self.chunk_size = [15, 40][rng.usize(..2)],
            1 => self.model = ["m", "m2"][rng.usize(..2)],
            2..8 => drop(self.memberships.insert(membership)),
            8..12 => self.memberships.retain(|(group, _)| *group != membership.0),
            _ => {}
        }
    }

    fn write_inputs(&self, sandbox: &Sandbox, embedder_url: &str) {
        let mut records = String::new();
        for (id, Document { body, reader }) in &self.documents {
            let acl = match reader.split_once(':') {
                Some((kind, identifier)) => {
                    json!({"visibility": "restricted", "principals": [{"kind": kind, "identifier": identifier}]})
                }
                None => json!({"visibility": reader}),
            };
            records += &format!("{}\n", json!({"id": id, "body": body, "acl": acl}));
        }
        sandbox.write_file("feed.jsonl", records);
        let rows: String =
            self.memberships.iter().map(|(group, member)| format!("{group},{member}\n")).collect();
        sandbox.write_file("members.csv", format!("group,member\nother,user:other\n{rows}"));
        let config = format!(
            "sources.feed.from = 'feed.jsonl'\ngroups.staff.from = 'members.csv'\nderive.chunks.size = {}\n\
             derive.embeddings = {{ url = '{embedder_url}', model = '{}', batch_size = 2 }}",
            self.chunk_size, self.model
        );
        sandbox.write_file("truesync.toml", config);
    }
}

/// `user` is `None` for the operator.
fn can_read(user: Option<&str>, memberships: &Memberships, reader: &str) -> bool {
    let mut principals = BTreeSet::from(["public", user.unwrap_or("connector_scope")]);
    for _ in GROUPS {
        let groups = memberships.iter().filter(|(_, member)| principals.contains(member));
        principals.extend(groups.map(|(group, _)| *group).collect::<Vec<_>>());
    }
    principals.contains(reader)
}

fn start_embedder(is_down: Arc<AtomicBool>) -> String {
    start_server(move |request| {
        if is_down.load(Relaxed) {
            return Response::new(401, "");
        }
        let body: Value = serde_json::from_slice(&request.body).unwrap();
        let texts = body["input"].as_array().unwrap().iter().enumerate();
        let data: Vec<_> = texts
            .map(|(index, text)| json!({"index": index, "embedding": [1, text.to_string().len()]}))
            .collect();
        Response::json(json!({"data": data}))
    })
}

fn read_documents(pool: &MirrorPool) -> BTreeMap<String, Document> {
    let mut documents = BTreeMap::new();
    for id in (0..12).map(|number| number.to_string()) {
        if let Some(stored) = pool.get_readable_document("feed", &id, &Caller::Unrestricted).unwrap() {
            let acl = stored.parse_acl();
            let reader =
                acl.principals.first().map_or(acl.visibility.as_str().to_owned(), Principal::to_string);
            documents.insert(id, Document { body: stored.body, reader });
        }
    }
    documents
}

/// The stored memberships are one of `possible_memberships`. If `is_settled`, every readable document must be found.
fn assert_results_are_allowed(
    pool: &MirrorPool,
    possible_memberships: &[Memberships],
    is_settled: bool,
    label: &str,
) {
    let documents = read_documents(pool);
    for user in [None, Some(USERS[0]), Some(USERS[1])] {
        let is_readable = |document: &Document| {
            possible_memberships.iter().any(|memberships| can_read(user, memberships, &document.reader))
        };
        for mode in [SearchMode::Keyword, SearchMode::Vector, SearchMode::Hybrid] {
            let caller = user.map_or(Caller::Operator, |user| Caller::Named(vec![user.parse().unwrap()]));
            let mut query = SearchQuery::new("common", caller);
            (query.mode, query.limit, query.vector) = (Some(mode), 100, Some(vec![1.0, 20.0]));
            let hits = pool.search(&query, &Pipeline::default(), &SyncOptions::default()).unwrap().hits;
            for hit in &hits {
                let is_allowed = documents
                    .get(&hit.external_id)
                    .is_some_and(|document| document.body.contains(&hit.text) && is_readable(document));
                assert!(is_allowed, "{label}, {mode}, {user:?}: {hit:?}");
            }
            if is_settled {
                let expected: BTreeSet<_> = documents
                    .iter()
                    .filter(|(_, document)| is_readable(document))
                    .map(|(id, _)| id)
                    .collect();
                assert_eq!(
                    hits.iter().map(|hit| &hit.external_id).collect::<BTreeSet<_>>(),
                    expected,
                    "{label}, {mode}, {user:?}"
                );
            }
        }
    }
}

fn assert_search_is_safe(
    sandbox: &Sandbox,
    location: &str,
    build_command: impl Fn(&str) -> Command,
    seed: u64,
) {
    let is_down = Arc::new(AtomicBool::new(false));
    let embedder_url = start_embedder(is_down.clone());
    let pool = MirrorPool::new(Database::parse(location, "".as_ref()).unwrap());
    let mut reference = ReferenceModel {
        rng: Rng::with_seed(seed),
        documents: BTreeMap::new(),
        memberships: BTreeSet::new(),
        chunk_size: 15,
        model: "m",
    };
    let (mut possible_memberships, mut duration) = (Vec::new(), Duration::ZERO);
    for round in 0..ROUND_COUNT {
        let label = format!("seed {seed}, round {round}");
        for _ in 0..if round == 0 { 20 } else { 4 } {
            reference.apply_random_change();
        }
        reference.write_inputs(sandbox, &embedder_url);
        possible_memberships.push(reference.memberships.clone());
        let has_faults = round > 0 && round < ROUND_COUNT - 1;
        is_down.store(has_faults && reference.rng.u8(..4) == 0, Relaxed);
        let is_killed = has_faults && reference.rng.bool();
        let (start, mut child) = (Instant::now(), build_command("sync --allow-deletes 100").spawn().unwrap());
        if is_killed {
            std::thread::sleep(duration.mul_f64(reference.rng.f64()));
            child.kill().unwrap();
            child.wait().unwrap();
            // PostgreSQL may still be committing for the killed process, which holds its locks until then.
            pool.repair(Some("feed"), &SyncOptions::default()).unwrap();
        } else {
            let result = RunResult::wait_for(child);
            assert!(result.exit_code == Some(0) || is_down.load(Relaxed), "{label}: {}", result.stderr);
            duration = start.elapsed();
            assert_eq!(read_documents(&pool), reference.documents, "{label}");
            possible_memberships = vec![reference.memberships.clone()];
        }
        assert_results_are_allowed(
            &pool,
            &possible_memberships,
            !is_killed && !is_down.load(Relaxed),
            &label,
        );
    }
}

fn get_seeds(default_count: u64) -> std::ops::Range<u64> {
    0..std::env::var("TRUESYNC_SEARCH_SEEDS").map_or(default_count, |count| count.parse().unwrap())
}

#[test]
fn search_on_sqlite_returns_only_current_and_readable_text() {
    for seed in get_seeds(5) {
        let sandbox = Sandbox::new();
        let location = sandbox.path("mirror.db").display().to_string();
        assert_search_is_safe(&sandbox, &location, |arguments| sandbox.build_command(arguments), seed);
    }
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn search_on_postgres_returns_only_current_and_readable_text() {
    for seed in get_seeds(3) {
        let database = ScratchDatabase::new();
        assert_search_is_safe(
            &database.sandbox,
            &database.url,
            |arguments| database.build_command(arguments),
            seed,
        );
    }
}
