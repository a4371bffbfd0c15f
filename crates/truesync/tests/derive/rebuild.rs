//! After random edits, failures and cancellations, the derived tables equal a rebuild in an empty database.

use std::{collections::BTreeMap, sync::Arc};

use fastrand::Rng;
use parking_lot::Mutex;
use truesync::{
    CancellationToken, DocumentAcl, Mirror, Observer, Principal, SyncOptions,
    derive::{Pipeline, Step, StepError},
};

use crate::{fixture::*, mock_server::Response};

const SOURCES: [&str; 2] = ["one", "two"];
const TABLE_QUERIES: [&str; 4] = [
    "SELECT source_id, external_id, position, start_offset, text, embedding FROM chunks ORDER BY 1, 2, 3",
    "SELECT source_id, external_id, version, output FROM outputs ORDER BY 1, 2",
    "SELECT count(*) FROM vectors",
    "SELECT subject FROM failures",
];

/// The reference model of the sources. It also changes documents between the commits of derived work.
struct ReferenceModel {
    rng: Rng,
    /// The body and the only group with read access, by source and id.
    documents: BTreeMap<(&'static str, String), (String, u8)>,
    mirror: Mirror,
    database_location: String,
}

impl ReferenceModel {
    fn apply_random_changes(&mut self) {
        let (rng, documents) = (&mut self.rng, &mut self.documents);
        let source = SOURCES[rng.usize(..2)];
        for _ in 0..rng.usize(1..4) {
            let [key, other_key] = [(); 2].map(|()| (source, rng.u8(..5).to_string()));
            let body = (0..rng.usize(..4))
                .map(|_| format!("paragraph {}", rng.u8(..9)))
                .collect::<Vec<_>>()
                .join("\n\n");
            match (rng.u8(..5), documents.remove(&key)) {
                (0, _) => None,
                (1, Some(moved)) => documents.insert(other_key, moved),
                (2, Some((body, _))) => documents.insert(key, (body, rng.u8(..))),
                _ => documents.insert(key, (body, rng.u8(..))),
            };
        }
        if rng.u8(..12) == 0 && self.mirror.remove(source, &SyncOptions::default()).is_ok() {
            documents.retain(|key, _| key.0 != source);
        }
        sync_source(documents, source, &mut self.mirror);
        self.assert_invariants();
    }

    /// Asserts that no deleted text, outdated ACL, or vector of another text or model is visible.
    fn assert_invariants(&self) {
        let group = "acl -> 'principals' -> 0 ->> 'identifier'";
        for row in run_sql(
            &self.database_location,
            &format!(
                "SELECT source_id, external_id, {group}, start_offset, text, model, embedding FROM chunks"
            ),
        ) {
            let [source, id, group, start, text, model, embedding] = row.split('|').collect::<Vec<_>>()[..]
            else {
                panic!("{row}")
            };
            let (body, allowed_group) =
                self.documents.iter().find(|(key, _)| (key.0, &*key.1) == (source, id)).expect(&row).1;
            assert!(
                body[start.parse().unwrap()..].starts_with(text) && group == allowed_group.to_string(),
                "{row}"
            );
            assert!(
                embedding == "null"
                    || embedding == serde_json::to_string(&compute_mock_vector(model, text)).unwrap(),
                "{row}"
            );
        }
        let outdated_outputs_query = "SELECT output FROM outputs JOIN documents USING (source_id, external_id) WHERE output != upper(body)";
        assert_eq!(run_sql(&self.database_location, outdated_outputs_query), [""; 0]);
    }
}

fn sync_source(documents: &BTreeMap<(&str, String), (String, u8)>, source: &str, mirror: &mut Mirror) {
    let build_acl = |group: &u8| DocumentAcl::restricted([Principal::new("group", group.to_string())]);
    let source_documents = documents.iter().filter(|(key, _)| key.0 == source);
    sync_documents(
        mirror,
        source,
        source_documents
            .map(|((_, id), (body, group))| build_document(source, id, body, build_acl(group)))
            .collect(),
    );
}

/// After each commit, randomly cancels the run, changes documents or checks the invariants.
struct FaultInjectingObserver {
    reference: Arc<Mutex<ReferenceModel>>,
    cancellation_token: CancellationToken,
}

impl Observer for FaultInjectingObserver {
    fn on_derive_progress(&self, _: &truesync::DeriveProgress) {
        let mut reference = self.reference.lock();
        match reference.rng.u8(..8) {
            0 => self.cancellation_token.cancel(),
            1 | 2 => reference.apply_random_changes(),
            _ => reference.assert_invariants(),
        }
    }
}

#[derive(Clone, Copy)]
struct PipelineSettings {
    model: &'static str,
    chunk_size: usize,
    step_version: &'static str,
}

/// If `reference` is set, the step randomly fails, or changes documents while it runs.
fn build_pipeline(
    fixture: &DeriveFixture,
    settings: PipelineSettings,
    reference: Option<Arc<Mutex<ReferenceModel>>>,
) -> Pipeline {
    let step = Step::new("uppercase", settings.step_version, move |input| {
        let mut reference = reference.as_ref().map(|reference| reference.lock());
        match reference.as_mut().map(|reference| (reference.rng.u8(..12), reference)) {
            Some((0, _)) => return Err(StepError::Document("rejected".to_owned())),
            Some((1, _)) => return Err(StepError::Unavailable("unavailable".to_owned())),
            Some((2, reference)) => reference.apply_random_changes(),
            _ => {}
        }
        Ok(input.body.to_uppercase())
    });
    fixture.build_embedding_pipeline(settings.model, settings.chunk_size).with_step(step).unwrap()
}

fn assert_equals_rebuild(fixture: &DeriveFixture, seed: u64) {
    let (mut rng, mut fault_rng) = (Rng::with_seed(seed), Rng::with_seed(!seed));
    let reference = ReferenceModel {
        rng: rng.fork(),
        documents: BTreeMap::new(),
        mirror: fixture.open_mirror(),
        database_location: fixture.database_location.clone(),
    };
    let (reference, mut mirror) = (Arc::new(Mutex::new(reference)), fixture.open_mirror());
    let mut settings = PipelineSettings { model: "m", chunk_size: 12, step_version: "1" };
    fixture.set_fault_handler(move |_, _| {
        [400, 401].get(fault_rng.usize(..7)).map(|status| Response::new(*status, ""))
    });
    for _ in 0..10 {
        reference.lock().apply_random_changes();
        match rng.u8(..6) {
            0 => settings.model = ["m", "m2", "mm3"][rng.usize(..3)],
            1 => settings.chunk_size = [12, 30][rng.usize(..2)],
            2 => settings.step_version = ["1", "2"][rng.usize(..2)],
            _ => {}
        }
        let cancel = CancellationToken::default();
        let options = SyncOptions {
            observer: Arc::new(FaultInjectingObserver {
                reference: reference.clone(),
                cancellation_token: cancel.clone(),
            }),
            cancel,
            ..SyncOptions::default()
        };
        let result = mirror.derive(&build_pipeline(fixture, settings, Some(reference.clone())), &options);
        assert!(matches!(result, Ok(_) | Err(truesync::Error::Cancelled)), "seed {seed}: {result:?}");
        reference.lock().assert_invariants();
    }
    fixture.set_fault_handler(|_, _| None);
    assert_eq!(fixture.run_pipeline(&build_pipeline(fixture, settings, None)).failed, 0, "seed {seed}");

    let rebuilt = DeriveFixture::new();
    for source in SOURCES {
        sync_source(&reference.lock().documents, source, &mut rebuilt.open_mirror());
    }
    assert_eq!(rebuilt.run_pipeline(&build_pipeline(&rebuilt, settings, None)).failed, 0);
    assert_eq!(
        TABLE_QUERIES.map(|query| fixture.run_sql(query)),
        TABLE_QUERIES.map(|query| rebuilt.run_sql(query)),
        "seed {seed}"
    );
}

fn get_seeds(default_count: u64) -> std::ops::Range<u64> {
    0..std::env::var("TRUESYNC_DERIVE_SEEDS").map_or(default_count, |count| count.parse().unwrap())
}

#[test]
fn sqlite_derived_tables_equal_rebuild() {
    for seed in get_seeds(12) {
        assert_equals_rebuild(&DeriveFixture::new(), seed);
    }
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn postgres_derived_tables_equal_rebuild() {
    for seed in get_seeds(5) {
        assert_equals_rebuild(&DeriveFixture::on_postgres(), seed);
    }
}
