use truesync::{
    SyncOptions,
    derive::{Pipeline, Step, StepError},
};

use crate::fixture::*;

const OUTPUTS_QUERY: &str = "SELECT external_id, version, output FROM outputs ORDER BY 1";

fn build_uppercase_pipeline(version: &str) -> Pipeline {
    let step = Step::new("uppercase", version, |input| match input.body {
        "panic" => panic!("injected panic"),
        "fail" => Err(StepError::Document("injected failure".to_owned())),
        body => Ok(body.to_uppercase()),
    });
    Pipeline::default().with_step(step).unwrap()
}

#[test]
fn outputs_track_body_and_version_and_failures_are_isolated() {
    let fixture = DeriveFixture::new();
    fixture.load_documents(&[("1", "a"), ("2", "panic"), ("3", "fail")]);
    assert_eq!(fixture.run_pipeline(&build_uppercase_pipeline("1")).outputs, 1);
    assert_eq!(fixture.list_failure_subjects(), ["uppercase: 2", "uppercase: 3"]);
    fixture.load_documents(&[("1", "a"), ("2", "b")]);
    assert_eq!(
        (fixture.run_pipeline(&build_uppercase_pipeline("1")).outputs, fixture.list_failure_subjects().len()),
        (1, 0)
    );
    fixture.load_documents(&[("1", "edited"), ("2", "b")]);
    assert_eq!(fixture.run_sql(OUTPUTS_QUERY), ["2|1|B"]);
    assert_eq!(fixture.run_pipeline(&build_uppercase_pipeline("2")).outputs, 2);
    assert_eq!(fixture.run_sql(OUTPUTS_QUERY), ["1|2|EDITED", "2|2|B"]);
}

#[test]
fn command_reads_json_and_is_killed_on_timeout() {
    let fixture = DeriveFixture::new();
    fixture.load_documents(&[("1", "it's $(text)"), ("2", "hang"), ("3", "fail")]);
    let script = r#"read -r line; case $line in *hang*) sleep 600;; *fail*) echo bad input >&2; exit 4;; esac; echo "$line""#;
    let report = fixture.run_pipeline(&fixture.open_pipeline(&format!(
        "steps.echo = {{ command = ['sh', '-c', '{script}'], version = '1', timeout = '2s' }}"
    )));
    assert!(fixture.run_sql(OUTPUTS_QUERY)[0].contains(r#""body":"it's $(text)""#));
    let reasons = format!("{:?}", report.first_failures);
    assert!(
        reasons.contains("code 4; stderr: bad input") && reasons.contains("stopped after 2s"),
        "{reasons}"
    );
}

#[test]
fn missing_program_records_one_failure() {
    let fixture = DeriveFixture::new();
    fixture.load_documents(&[("1", "a"), ("2", "b")]);
    assert_eq!(
        fixture
            .run_pipeline(&fixture.open_pipeline("steps.absent = { command = ['./absent'], version = '1' }"))
            .failed,
        1
    );
    assert_eq!(fixture.list_failure_subjects(), ["absent"]);
}

#[test]
fn data_of_unconfigured_steps_is_kept_until_pruned() {
    let fixture = DeriveFixture::new();
    fixture.load_documents(&[("1", "a")]);
    let _ = (fixture.run_pipeline(&build_uppercase_pipeline("1")), fixture.embed_pending_texts());
    assert_eq!(fixture.run_sql(OUTPUTS_QUERY).len(), 1);
    assert_eq!(
        fixture
            .open_mirror()
            .prune(&fixture.open_pipeline("chunks.size = 12"), &SyncOptions::default())
            .unwrap(),
        ["embeddings", "uppercase"]
    );
    assert_eq!(
        (fixture.run_sql(OUTPUTS_QUERY).len(), fixture.run_sql("SELECT text, embedding FROM chunks")),
        (0, vec!["a|null".to_owned()])
    );
}
