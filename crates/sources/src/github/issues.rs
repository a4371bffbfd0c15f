//! Issues and pull requests. Each is one document, with its comments.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use truesync_core::{InvalidValue, KnowledgeDocument, Metadata};

use super::{
    api::{JSON_MEDIA_TYPE, RepositoryApi},
    comments::{CommentKind, Comments},
};
use crate::{Item, Problem, http::HttpError};

#[derive(Deserialize)]
pub(super) struct Issue {
    pub number: u64,
    title: String,
    body: Option<String>,
    state: String,
    updated_at: Timestamp,
    html_url: String,
    #[serde(rename = "comments")]
    comment_count: usize,
    #[serde(default)]
    user: Value,
    #[serde(default)]
    labels: Vec<Value>,
    pull_request: Option<Value>,
}

/// The complete lists of comments of one issue.
pub(super) type CommentLists = BTreeMap<CommentKind, Comments>;

pub(super) fn format_issue_id(number: u64, is_pull: bool) -> String {
    format!("{}:{number}", if is_pull { "pull" } else { "issue" })
}

impl Issue {
    pub fn fetch(api: &RepositoryApi, number: u64) -> Result<Self, HttpError> {
        api.send_get(api.build_url(&["issues", &number.to_string()], &[]), JSON_MEDIA_TYPE)?.parse_json()
    }

    pub fn is_pull(&self) -> bool {
        self.pull_request.is_some()
    }

    pub fn format_id(&self) -> String {
        format_issue_id(self.number, self.is_pull())
    }

    /// Returns the kinds of comments that the issue may have and `lists` lacks.
    pub fn list_missing_kinds(&self, lists: &CommentLists) -> Vec<CommentKind> {
        let mut kinds = Vec::new();
        // The issue's count covers only the conversation.
        if lists.get(&CommentKind::Conversation).map_or(0, Comments::len) != self.comment_count {
            kinds.push(CommentKind::Conversation);
        }
        if self.is_pull() {
            kinds.extend(
                [CommentKind::Line, CommentKind::Review].into_iter().filter(|kind| !lists.contains_key(kind)),
            );
        }
        kinds
    }

    pub fn build_item(&self, source_id: &str, lists: &CommentLists) -> Item {
        match self.build_document(source_id, lists) {
            Ok(document) => document.into(),
            Err(error) => Item::Failed(Problem::new(self.format_id(), error.to_string())),
        }
    }

    fn build_document(
        &self,
        source_id: &str,
        lists: &CommentLists,
    ) -> Result<KnowledgeDocument, InvalidValue> {
        let mut comments: Vec<_> = lists.values().flat_map(Comments::values).collect();
        comments.sort_by_key(|comment| (comment.created_at, comment.id));
        let mut body = self.body.clone().unwrap_or_default();
        for comment in comments {
            let text = comment.body.as_deref().unwrap_or_default();
            // A review that only approves has no text.
            if let Some(created_at) = comment.created_at
                && !text.is_empty()
            {
                body += &format!("\n\n## {}, {created_at}\n\n{text}", comment.get_author());
            }
        }
        let labels: Vec<_> = self.labels.iter().map(|label| label.get("name").unwrap_or(label)).collect();
        let metadata = json!({"state": self.state, "author": self.user["login"], "labels": labels});
        KnowledgeDocument::builder(source_id, self.format_id())
            .title(&self.title)
            .body(body)
            .metadata(Metadata::parse(&metadata.to_string())?)
            .updated_at(self.updated_at)
            .source_url(&self.html_url)
            .build()
    }
}
