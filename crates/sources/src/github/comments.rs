//! The comments of issues and pull requests, from the lists of one issue or of the whole repository.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde::Deserialize;

use super::api::{ListPage, MAX_PAGE_SIZE, RepositoryApi, parse_parameter};
use crate::http::{HttpError, collect_pages};

/// `since` excludes its own second, in which the next page may have more entries.
const PAGE_OVERLAP: SignedDuration = SignedDuration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CommentKind {
    /// In the conversation of an issue or a pull request.
    Conversation,
    /// On a line of a pull request's diff.
    Line,
    /// The summary of a review. The repository has no list of all of them.
    Review,
}

impl CommentKind {
    /// Returns the segments before and after the issue's number in the path of its list.
    fn get_path(self) -> [&'static str; 2] {
        match self {
            Self::Conversation => ["issues", "comments"],
            Self::Line => ["pulls", "comments"],
            Self::Review => ["pulls", "reviews"],
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Comment {
    pub id: u64,
    pub body: Option<String>,
    /// `None` for a pending review, which only its author may read.
    #[serde(alias = "submitted_at")]
    pub created_at: Option<Timestamp>,
    updated_at: Option<Timestamp>,
    user: Option<User>,
    html_url: Option<String>,
    issue_url: Option<String>,
    pull_request_url: Option<String>,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

/// The comments of one kind on one issue. They are keyed by id, since pages can overlap.
pub(super) type Comments = BTreeMap<u64, Comment>;

impl Comment {
    pub fn get_author(&self) -> &str {
        self.user.as_ref().map_or("ghost", |user| &user.login)
    }

    pub fn get_issue_number(&self) -> Option<u64> {
        self.issue_url.as_ref().or(self.pull_request_url.as_ref())?.rsplit('/').next()?.parse().ok()
    }

    pub fn is_on_pull(&self) -> bool {
        let web_path_kind = self.html_url.as_ref().and_then(|url| url.rsplit('/').nth(1));
        self.pull_request_url.is_some() || web_path_kind == Some("pull")
    }
}

/// Returns a page of the repository's comments of `kind` that were updated after `since`, and the link to the next.
///
/// That link starts at the time of this page's last comment, where it can. GitHub refuses high page numbers, and an
/// edit or a delete would shift a comment out of a numbered page.
pub(super) fn fetch_repository_comments(
    api: &RepositoryApi,
    kind: CommentKind,
    since: Option<&str>,
    link: Option<&str>,
) -> Result<(Vec<Comment>, Option<String>), HttpError> {
    let mut query = vec![("sort", "updated"), ("direction", "asc")];
    let first_query = [&query[..], since.map(|since| ("since", since)).as_slice()].concat();
    let ListPage::<Comment> { entries, url, next_link } =
        api.fetch_page(&kind.get_path(), &first_query, link)?;
    let next_since = entries.last().and_then(|comment| comment.updated_at?.checked_sub(PAGE_OVERLAP).ok());
    match next_since {
        Some(next_since) if next_link.is_some() && Some(next_since) > parse_parameter(&url, "since") => {
            let page_size = parse_parameter(&url, "per_page").unwrap_or(MAX_PAGE_SIZE).to_string();
            let next_since = format!("{next_since:.0}");
            query.extend([("per_page", &*page_size), ("since", &next_since)]);
            Ok((entries, Some(api.build_url(&kind.get_path(), &query).into())))
        }
        _ => Ok((entries, next_link)),
    }
}

/// Reads the lists of single issues.
#[derive(Default)]
pub(super) struct CommentReader {
    /// Held while an issue with several pages of comments is read. If such issues were read side by side, a rate
    /// limit could interrupt all of them in every run.
    paging_lock: Mutex<()>,
}

impl CommentReader {
    pub fn fetch_comments(
        &self,
        api: &RepositoryApi,
        number: u64,
        kinds: &[CommentKind],
    ) -> Result<Vec<(CommentKind, Comments)>, HttpError> {
        let (number, mut paging_guard, mut lists) = (number.to_string(), None, Vec::new());
        for kind in kinds {
            let [parent, list] = kind.get_path();
            let comments: Vec<Comment> = collect_pages(|link| {
                if link.is_some() && paging_guard.is_none() {
                    paging_guard = Some(self.paging_lock.lock());
                }
                let page = api.fetch_page(&[parent, &number, list], &[], link)?;
                Ok((page.entries, page.next_link))
            })?;
            lists.push((*kind, comments.into_iter().map(|comment| (comment.id, comment)).collect()));
        }
        Ok(lists)
    }
}
