//! A mock of GitHub's REST API, with the paths, parameters, statuses and properties of its OpenAPI description.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use truesync_testkit::{
    harness::Sandbox,
    mock_provider::{MockProvider, PAGE_SIZE},
    mock_server::{Request, Response},
    suite::{HttpProvider, Provider, SECRET},
};

pub const OLD_TIMESTAMP: &str = "2026-01-01T00:00:00Z";
pub const NEW_TIMESTAMP: &str = "2026-03-01T00:00:00Z";

#[derive(Default)]
pub struct Repository {
    /// A commit's SHA is its index here, and a blob's SHA is its hex-encoded content.
    commits: Vec<BTreeMap<String, String>>,
    /// A recursive listing of a tree with more files than this is truncated.
    pub max_tree_size: Option<usize>,
    /// `per_page` applies to the lists whose path ends with this. The others have pages of `PAGE_SIZE` entries.
    pub full_page_suffix: Option<&'static str>,
    /// Whether the server's clock is after `NEW_TIMESTAMP`, and not before it.
    pub is_clock_advanced: bool,
    pub issues: BTreeMap<u64, Value>,
    pub comments: Vec<Value>,
    pub reviews: BTreeMap<u64, Vec<Value>>,
}

impl Repository {
    pub fn put_issue(&mut self, number: u64, is_pull: bool, body: &str, updated_at: &str) {
        let url = format!("https://github.example/o/r/{}/{number}", if is_pull { "pull" } else { "issues" });
        let mut issue = json!({
            "number": number, "title": "Title", "body": body, "state": "closed", "html_url": url,
            "updated_at": updated_at, "comments": self.find_comments("issues", Some(number)).len(),
        });
        if is_pull {
            issue["pull_request"] = json!({"html_url": url});
        }
        self.issues.insert(number, issue);
    }

    /// Adds or replaces the comment `id` on the issue `number`. `list` is `pulls` for a comment on a line.
    pub fn put_comment(&mut self, id: u64, list: &str, number: u64, body: &str, updated_at: &str) {
        let issue_url = self.issues[&number]["html_url"].as_str().unwrap();
        let comment = json!({
            "id": id, "body": body, "user": null, "created_at": OLD_TIMESTAMP, "updated_at": updated_at,
            "html_url": format!("{issue_url}#issuecomment-{id}"),
            get_parent_field(list): format!("https://api.github.example/repos/o/r/{list}/{number}"),
        });
        match self.comments.iter_mut().find(|other| other["id"] == id) {
            Some(existing) => *existing = comment,
            None => self.comments.push(comment),
        }
        let comment_count = self.find_comments("issues", Some(number)).len();
        self.issues.get_mut(&number).unwrap()["comments"] = comment_count.into();
    }

    fn find_comments(&self, list: &str, number: Option<u64>) -> Vec<&Value> {
        let url_suffix = number.map_or_default(|number| format!("/{number}"));
        let is_match = |comment: &&Value| {
            comment[get_parent_field(list)].as_str().is_some_and(|url| url.ends_with(&url_suffix))
        };
        self.comments.iter().filter(is_match).collect()
    }

    fn build_list_response(&self, request: &Request, mut entries: Vec<&Value>) -> Response {
        if let Some(since) = request.query.get("since") {
            entries.retain(|entry| entry["updated_at"].as_str() > Some(since));
        }
        if request.get_query_parameter("sort") == "updated" {
            entries.sort_by_key(|entry| entry["updated_at"].as_str());
        }
        let page: usize = request.get_query_parameter("page").parse().unwrap_or(1);
        let requested_size = request.get_query_parameter("per_page").parse().unwrap_or(30);
        let is_full = self.full_page_suffix.is_some_and(|suffix| request.path.ends_with(suffix));
        let page_size = if is_full { requested_size } else { PAGE_SIZE };
        let date = match self.is_clock_advanced {
            true => "Wed, 01 Apr 2026 00:00:00 GMT",
            false => "Sun, 01 Feb 2026 00:00:00 GMT",
        };
        let page_entries = entries.chunks(page_size).nth(page - 1).unwrap_or_default();
        let response = Response::json(json!(page_entries)).with_header("Date", date);
        if page * page_size >= entries.len() {
            return response;
        }
        let mut query = request.query.clone();
        query.insert("page".to_owned(), (page + 1).to_string());
        let query: Vec<_> = query.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let url = format!("http://{}{}?{}", request.get_header("host"), request.path, query.join("&"));
        response.with_header("Link", &format!(r#"<{url}>; rel="next""#))
    }

    /// The tree `3-a-b` is the directory `a/b` of commit 3.
    fn build_tree_response(&self, sha: &str, is_recursive: bool) -> Response {
        let mut segments = sha.split('-');
        let files = &self.commits[segments.next().unwrap().parse::<usize>().unwrap()];
        let prefix: String = segments.map(|name| format!("{name}/")).collect();
        let build_entry = |(path, body): (&String, &String)| {
            let path = path.strip_prefix(&prefix)?;
            Some(match path.split_once('/') {
                Some((name, _)) if !is_recursive => {
                    json!({"path": name, "mode": "040000", "type": "tree", "sha": format!("{sha}-{name}")})
                }
                _ => {
                    json!({"path": path, "mode": "100644", "type": "blob", "sha": hex::encode(body), "size": body.len()})
                }
            })
        };
        let mut entries: Vec<_> = files.iter().filter_map(build_entry).collect();
        entries.dedup();
        let is_truncated = is_recursive && self.max_tree_size.is_some_and(|size| entries.len() > size);
        if is_truncated {
            entries.truncate(1);
        }
        Response::json(json!({"sha": sha, "truncated": is_truncated, "tree": entries}))
    }
}

pub struct GitHub(pub MockProvider<Repository>);

fn get_parent_field(list: &str) -> &'static str {
    if list == "issues" { "issue_url" } else { "pull_request_url" }
}

pub fn build_error_response(status: u16, message: &str) -> Response {
    Response::new(status, json!({"message": message}).to_string())
}

fn handle_request(repository: &mut Repository, request: &Request) -> Response {
    assert_eq!(request.get_header("authorization"), format!("Bearer {SECRET}"));
    let build_raw_response =
        |body: Vec<u8>| Response::new(200, body).with_header("Content-Type", request.get_header("accept"));
    match request.path.split_once("/repos/o/r/").unwrap().1.split('/').collect::<Vec<_>>()[..] {
        ["commits", "HEAD"] => build_raw_response((repository.commits.len() - 1).to_string().into()),
        ["git", "commits", _] => Response::json(json!({"committer": {"date": OLD_TIMESTAMP}})),
        ["git", "blobs", sha] => build_raw_response(hex::decode(sha).unwrap()),
        ["git", "trees", sha] => repository.build_tree_response(sha, request.query.contains_key("recursive")),
        ["issues"] => {
            let is_listed =
                |issue: &&Value| request.get_query_parameter("state") == "all" || issue["state"] == "open";
            repository.build_list_response(request, repository.issues.values().filter(is_listed).collect())
        }
        [list, "comments"] => repository.build_list_response(request, repository.find_comments(list, None)),
        [list, number, "comments"] => {
            repository.build_list_response(request, repository.find_comments(list, number.parse().ok()))
        }
        ["pulls", number, "reviews"] => {
            let reviews = repository.reviews.get(&number.parse().unwrap());
            repository.build_list_response(request, reviews.into_iter().flatten().collect())
        }
        ["issues", number] => match repository.issues.get(&number.parse().unwrap()) {
            Some(issue) => Response::json(issue.clone()),
            None => build_error_response(410, "This issue was deleted"),
        },
        _ => build_error_response(404, "Not Found"),
    }
}

impl Provider for GitHub {
    fn new(_: &Sandbox) -> Self {
        Self(MockProvider::new(
            Repository { commits: vec![BTreeMap::new()], ..Repository::default() },
            handle_request,
        ))
    }

    fn format_config(&self) -> String {
        format!("from = 'github:o/r'\nbase_url = '{}'\ntoken_env = 'SECRET'", self.0.url)
    }

    fn set_document(&self, _: &Sandbox, name: &str, body: Option<&str>) {
        let commits = &mut self.0.lock_state().commits;
        let mut files = commits.last().unwrap().clone();
        match body {
            Some(body) => files.insert(name.to_owned(), body.to_owned()),
            None => files.remove(name),
        };
        commits.push(files);
    }

    fn set_truncated_listing(&self, _: &Sandbox, is_truncated: bool) {
        self.0.set_fault_handler(move |request| {
            let is_issue_list = request.path.ends_with("/issues") && request.query.contains_key("state");
            (is_truncated && is_issue_list).then(|| build_error_response(422, "Validation Failed"))
        });
    }

    fn set_access_denied(&self, _: &Sandbox, is_denied: bool) {
        self.0.override_response(is_denied, "", 404, &json!({"message": SECRET}).to_string());
    }

    fn take_download_count(&self) -> Option<usize> {
        Some(self.drain_downloads())
    }

    fn to_external_id(path: &str) -> String {
        format!("file:{path}")
    }
}

impl HttpProvider for GitHub {
    type State = Repository;

    fn mock(&self) -> &MockProvider<Repository> {
        &self.0
    }

    fn is_download(request: &Request) -> bool {
        request.path.contains("/git/blobs/")
    }

    fn is_about_document(request: &Request, file_name: &str) -> bool {
        request.path.contains(&format!("/git/blobs/{}", hex::encode(file_name)))
    }

    /// The primary and the secondary limit each come as 403 or as 429.
    fn list_rate_limit_responses(delay_seconds: u64) -> Vec<Response> {
        let reset_second = truesync::Timestamp::now().as_second() + delay_seconds as i64;
        let mut responses = Vec::new();
        for status in [403, 429] {
            responses.push(
                Response::new(status, r#"{"message":"API rate limit exceeded for user ID 1."}"#)
                    .with_header("x-ratelimit-remaining", "0")
                    .with_header("x-ratelimit-reset", &reset_second.to_string()),
            );
            responses.push(
                Response::new(status, r#"{"message":"You have exceeded a secondary rate limit."}"#)
                    .with_header("Retry-After", &delay_seconds.to_string()),
            );
        }
        responses
    }
}
