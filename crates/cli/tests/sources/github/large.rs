//! Repositories whose lists exceed a limit of GitHub, or the quota of one run.

use serde_json::json;
use truesync::Timestamp;
use truesync_testkit::{
    mock_server::{Request, Response},
    suite::SourceFixture,
};

use super::mock::{GitHub, NEW_TIMESTAMP, OLD_TIMESTAMP, build_error_response};

const REQUESTS_PER_RUN: usize = 100;
/// The default `concurrency`.
const THREAD_COUNT: usize = 8;

/// Writes `comment_count` comments, two a second, on each of `issue_count` issues. Odd numbers are pull requests.
fn write_comments(fixture: &SourceFixture<GitHub>, issue_count: u64, comment_count: u64, start_time: &str) {
    let mut repository = fixture.provider.0.lock_state();
    let start_second = start_time.parse::<Timestamp>().unwrap().as_second();
    for number in 0..issue_count {
        repository.put_issue(number, number % 2 == 1, "text", OLD_TIMESTAMP);
    }
    for id in 0..issue_count * comment_count {
        let (number, updated_at) =
            (id % issue_count, Timestamp::from_second(start_second + id as i64 / 2).unwrap());
        let list = if number % 2 == 1 { "pulls" } else { "issues" };
        repository.put_comment(id, list, number, &format!("{id} {updated_at}"), &updated_at.to_string());
    }
}

fn sync_within_quota(fixture: &SourceFixture<GitHub>) {
    for _ in 0..20 {
        let mut request_count = 0;
        fixture.provider.0.set_fault_handler(move |_| {
            request_count += 1;
            (request_count > REQUESTS_PER_RUN).then(|| Response::rate_limited(429, 3600))
        });
        fixture.provider.0.take_requests();
        let run = fixture.run_sync("").assert_report(json!({"failed": 0}));
        // After the limit, only the requests that were in flight arrive.
        assert!(fixture.provider.0.take_requests().len() <= REQUESTS_PER_RUN + THREAD_COUNT);
        if run.exit_code == Some(0) {
            fixture.provider.0.clear_faults();
            return fixture.assert_matches_fresh_sync();
        }
        run.assert_stderr_contains("limits the rate");
    }
    panic!("20 runs of {REQUESTS_PER_RUN} requests did not finish the sync");
}

fn is_repository_comment_list(request: &Request) -> bool {
    request.path.ends_with("/issues/comments") || request.path.ends_with("/pulls/comments")
}

/// Each issue has 25 pages, as one with GitHub's maximum of 2,500 comments does.
#[test]
fn long_discussions_finish_within_a_small_quota() {
    let fixture = SourceFixture::<GitHub>::new();
    write_comments(&fixture, 16, 50, OLD_TIMESTAMP);
    // The issues are on one page, so that they are read concurrently.
    fixture.provider.0.lock_state().full_page_suffix = Some("issues");
    sync_within_quota(&fixture);
    assert_eq!(fixture.sandbox.list_ids().len(), 16);
}

#[test]
fn a_truncated_tree_with_many_directories_finishes_within_a_small_quota() {
    let fixture = SourceFixture::<GitHub>::new();
    fixture.provider.0.lock_state().max_tree_size = Some(2);
    for number in 0..110 {
        fixture.set_document(&format!("types/d{number}/a.md"), Some("old"));
    }
    for path in ["gone/a.md", "shrinks/a/a.md", "shrinks/a.md", "shrinks/b.md", "grows/a/a.md", "kind/a.md"] {
        fixture.set_document(path, Some("old"));
    }
    sync_within_quota(&fixture);
    for path in ["gone/a.md", "shrinks/a.md", "shrinks/b.md", "kind/a.md", "types/d50/a.md"] {
        fixture.set_document(path, None);
    }
    for path in ["grows/a.md", "grows/b.md", "new/a/a.md", "kind", "types/d99/a.md"] {
        fixture.set_document(path, Some("new"));
    }
    sync_within_quota(&fixture);
}

#[test]
fn a_comment_list_is_read_without_deep_pages_and_with_smaller_pages_after_a_timeout() {
    let fixture = SourceFixture::<GitHub>::new();
    fixture.provider.0.lock_state().full_page_suffix = Some("");
    fixture.provider.0.set_fault_handler(|request| {
        let get_number = |name| request.get_query_parameter(name).parse().unwrap_or(1);
        if is_repository_comment_list(request) && get_number("page") > 1 {
            return Some(build_error_response(422, "Pagination is limited for this resource."));
        }
        // The second page of an issue's comments shows whether a smaller page starts at the same entry.
        let is_slow = request.path.ends_with("/pulls/comments") || get_number("page") > 1;
        (is_slow && get_number("per_page") == 100).then(|| Response::rate_limited(502, 0))
    });
    write_comments(&fixture, 4, 130, OLD_TIMESTAMP);
    fixture.run_sync("").assert_exit_code(0);
    let requests = fixture.provider.0.take_requests();
    assert!(
        requests
            .iter()
            .all(|request| is_repository_comment_list(request) || !request.path.ends_with("comments"))
    );

    write_comments(&fixture, 4, 130, NEW_TIMESTAMP);
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"mode": "incremental", "updated": 4}));
    fixture.provider.0.clear_faults();
    fixture.assert_matches_fresh_sync();
}

#[test]
fn comments_are_read_for_each_issue_if_their_list_fails() {
    let fixture = SourceFixture::<GitHub>::new();
    for (options, status, start_time) in
        [("", 502, OLD_TIMESTAMP), ("--mode full", 422, "2026-01-02T00:00:00Z"), ("", 422, NEW_TIMESTAMP)]
    {
        write_comments(&fixture, 4, 5, start_time);
        fixture.provider.0.set_fault_handler(move |request| {
            let is_first_page = !request.query.contains_key("page") && !request.query.contains_key("since");
            let response = build_error_response(status, "Error").with_header("Retry-After", "0");
            (is_repository_comment_list(request) && !is_first_page).then_some(response)
        });
        fixture.run_sync(options).assert_exit_code(0);
        fixture.provider.0.clear_faults();
        fixture.assert_matches_fresh_sync();
    }
}
