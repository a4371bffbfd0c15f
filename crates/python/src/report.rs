use serde_json::json;
use truesync::Report;

/// Returns the argument of `Report.from_json`.
pub fn serialize_report(report: &Report) -> String {
    json!({"counts": report, "failures": report.first_failures, "needs_attention": report.needs_attention(), "summary": report.to_string(), "credential_files": report.credential_file_ids})
        .to_string()
}
