//! Words the library's errors and failure reasons with flags and commands.

use truesync::{Error, Hint, display::pluralize};

/// The settings that messages name in backticks, and that `truesync sync` has a flag for.
const SETTINGS_WITH_FLAGS: [&str; 8] = [
    "acl_field",
    "encoding",
    "ocr_language",
    "date_order",
    "id_field",
    "body_field",
    "title_field",
    "source_url",
];

/// Returns the cause of `error` and the next step.
pub fn format_error(error: &Error) -> String {
    format_reason(&error.format_with_hint(format_hint))
}

/// Adds the flag to each setting that `reason` names, as in `` `id_field` (--id-field) ``.
pub fn format_reason(reason: &str) -> String {
    let mut text = reason.to_owned();
    if text.contains('`') {
        for setting in SETTINGS_WITH_FLAGS {
            text = text
                .replace(&format!("`{setting}`"), &format!("`{setting}` (--{})", setting.replace('_', "-")));
        }
    }
    text
}

/// Returns how to proceed with `held_count` documents in a target that another database delivered.
pub fn format_held_entries(held_count: u64) -> String {
    format!(
        "the removal of {} that another database delivered is held; sync their sources, or if they are really gone, run \
         `truesync deliver` with --allow-deletes {held_count}",
        pluralize(held_count, "document")
    )
}

fn format_hint(hint: Hint) -> String {
    let text = match hint {
        Hint::AcceptScope => {
            "pass --rescope to accept that and reconcile its documents, or use another --name"
        }
        Hint::SetName => "pass a valid name with --name",
        Hint::ListSources => "`truesync status` lists them",
        Hint::SyncFull => "sync with --mode full",
        Hint::CheckConfigPath => "check the path of --config",
        Hint::CreateDatabase => "run `truesync sync` first, or specify another with --db",
        Hint::ChooseDatabase => "specify another with --db",
        Hint::CheckDatabaseLocation => "check the location and its permissions, or specify another with --db",
        _ => return hint.to_string(),
    };
    text.to_owned()
}
