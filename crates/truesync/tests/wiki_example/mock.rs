//! A mock of the wiki's API, with the space `docs`.

use std::{collections::BTreeMap, ops::Bound};

use serde_json::{Value, json};
use truesync_testkit::{
    harness::Sandbox,
    mock_provider::{MockProvider, PAGE_SIZE},
    mock_server::{Request, Response},
    suite::{HttpProvider, Provider, get_file_name},
};

#[derive(Default)]
pub struct Article {
    body: String,
    version: u64,
}

/// Keyed by id.
type Articles = BTreeMap<String, Article>;

pub struct WikiMock(MockProvider<Articles>);

fn build_resource((id, article): (&String, &Article)) -> Value {
    json!({"id": id, "title": id, "version": article.version})
}

fn handle_request(articles: &mut Articles, request: &Request) -> Response {
    if !request.get_header("authorization").starts_with("Bearer ") {
        return Response::new(401, "");
    }
    match request.path[1..].split('/').collect::<Vec<_>>()[..] {
        ["spaces", "docs"] => Response::json(json!({"name": "docs"})),
        ["spaces", "docs", "articles"] => {
            let range = (Bound::Excluded(request.get_query_parameter("after")), Bound::Unbounded);
            let page: Vec<_> = articles.range::<str, _>(range).take(PAGE_SIZE).map(build_resource).collect();
            Response::json(json!({"articles": page, "next": page.get(PAGE_SIZE - 1).map(|last| &last["id"])}))
        }
        ["spaces", "docs", "articles", id, ..] if !articles.contains_key(id) => Response::new(404, ""),
        ["spaces", "docs", "articles", id] => {
            Response::json(build_resource(articles.get_key_value(id).unwrap()))
        }
        ["spaces", "docs", "articles", id, "body"] => Response::new(200, &*articles[id].body),
        _ => Response::new(404, ""),
    }
}

impl Provider for WikiMock {
    fn new(_: &Sandbox) -> Self {
        Self(MockProvider::new(Articles::new(), handle_request))
    }

    fn format_config(&self) -> String {
        format!("from = 'wiki:docs'\nbase_url = '{}'\ntoken_env = 'SECRET'", self.0.url)
    }

    fn set_document(&self, _: &Sandbox, path: &str, body: Option<&str>) {
        let (mut articles, id) = (self.0.lock_state(), Self::to_external_id(path));
        let Some(body) = body else {
            articles.remove(&id);
            return;
        };
        let article = articles.entry(id).or_default();
        (article.body, article.version) = (body.to_owned(), article.version + 1);
    }

    fn set_truncated_listing(&self, _: &Sandbox, is_truncated: bool) {
        self.0.override_response(is_truncated, "after", 200, r#"{"articles": ["#);
    }

    fn set_access_denied(&self, _: &Sandbox, is_denied: bool) {
        self.0.override_response(is_denied, "", 403, "");
    }

    fn to_external_id(path: &str) -> String {
        get_file_name(path).to_owned()
    }

    fn take_download_count(&self) -> Option<usize> {
        Some(self.drain_downloads())
    }
}

impl HttpProvider for WikiMock {
    type State = Articles;

    fn mock(&self) -> &MockProvider<Articles> {
        &self.0
    }

    fn is_download(request: &Request) -> bool {
        request.path.ends_with("/body")
    }
}
