//! Whitespace around a source id or a configuration fingerprint.

use truesync_core::{SyncMode::Full, *};

use crate::support::*;

#[test]
fn a_padded_run_plans_like_an_unpadded_one() {
    let padded = Run { source_id: " wiki\n", mode: Full, configuration_fingerprint: "\tscope " };
    let document = KnowledgeDocument::builder("wiki ", "d").body("text").revision("1");
    for state in [SyncState::default(), make_state(&["a", "b"])] {
        let actual =
            plan_sync(&state, &make_page(&["a"]).with_upsert(document.clone()).into_terminal(), padded)
                .unwrap();
        assert_eq!(actual, make_plan(&state, Full, make_page(&["a", "d"]).into_terminal()));
        assert_eq!(actual.upserts.last().unwrap().document_id(), canonical_document_id(" wiki\n", "d"));
    }
}

#[test]
fn a_state_that_was_saved_with_padding_keeps_its_document_ids() {
    let saved =
        make_state(&["a"]).to_json().replace(r#""wiki""#, r#"" wiki""#).replace(r#""scope""#, r#""scope ""#);
    let next_plan =
        make_plan(&SyncState::from_json(&saved).unwrap(), Full, make_page(&["b"]).into_terminal());
    assert_eq!(next_plan.upserts[0].document_id(), "%20wiki/b");
    assert_eq!(next_plan.deletes[0].document_id(), document_id(" wiki", "a"));
}
