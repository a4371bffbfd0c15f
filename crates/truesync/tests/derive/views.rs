//! The public views of PostgreSQL.

use truesync::DocumentAcl;

use crate::fixture::{DeriveFixture, build_document, run_sql, sync_documents};

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn row_level_security_options_grants_and_dependent_views_survive_a_new_model() {
    let fixture = DeriveFixture::on_postgres();
    let documents = [("open", DocumentAcl::public()), ("hidden", DocumentAcl::nobody())];
    sync_documents(
        &mut fixture.open_mirror(),
        "wiki",
        documents.map(|(id, acl)| build_document("wiki", id, id, acl)).into(),
    );
    let _ = fixture
        .run_pipeline(&fixture.open_pipeline("steps.copy = { command = ['echo', 'output'], version = '1' }"));
    let _ = fixture.run_pipeline(&fixture.build_embedding_pipeline("m", 12));
    let reader_role = format!("reader_{}", fastrand::u64(..));
    run_sql(
        &fixture.database_location.replace("truesync@", "admin@"),
        &format!("CREATE ROLE {reader_role} LOGIN"),
    );
    fixture.run_sql(&format!(
        "ALTER TABLE documents ENABLE ROW LEVEL SECURITY;
         CREATE POLICY public_only ON documents USING (acl->>'visibility' = 'public');
         ALTER VIEW chunks SET (security_barrier = true);
         CREATE VIEW own AS SELECT text, embedding FROM chunks;
         GRANT USAGE ON SCHEMA truesync TO {reader_role};
         GRANT SELECT ON documents, chunks, outputs, own TO {reader_role}"
    ));
    let query_as_reader =
        |query| run_sql(&fixture.database_location.replace("truesync@", &format!("{reader_role}@")), query);
    for model in ["m", "longer"] {
        let _ = fixture.run_pipeline(&fixture.build_embedding_pipeline(model, 12));
        assert_eq!(query_as_reader("SELECT text, model FROM chunks"), [format!("open|{model}")]);
        assert_eq!(query_as_reader("SELECT external_id FROM outputs"), ["open"]);
        assert_eq!(query_as_reader("SELECT text FROM own"), ["open"]);
        // A predicate that fails on a hidden row would leak its text in the error message.
        assert!(query_as_reader("SELECT 1 FROM chunks WHERE nullif(text, 'open')::int = 0").is_empty());
        assert_eq!(fixture.run_sql("SELECT count(*) FROM own WHERE embedding IS NOT NULL"), ["2"]);
        assert_eq!(
            fixture.run_sql("SELECT reloptions FROM pg_class WHERE relname = 'chunks'"),
            ["[security_barrier=true]"]
        );
    }
}
