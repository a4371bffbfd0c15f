use std::collections::{BTreeMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use truesync_core::DocumentAcl;

use super::{
    api::{JSON_MEDIA_TYPE, RepositoryApi},
    comments::{CommentKind, CommentReader, Comments, fetch_repository_comments},
    files::{download_blob, fetch_commit_time, fetch_head},
    issues::{CommentLists, Issue, format_issue_id},
    trees::{TreeCache, TreeReader},
};
use crate::{
    Description, Item, Problem, Shape, SourceError,
    driver::{
        Connector, Document, Entry, NextPage, Page, PageRequest, ReadContext, format_cursor, parse_cursor,
    },
    file_rules::FileRules,
    files::File,
    http::ResponseClass,
    tree::{BlobFile, PathMapping},
};

const FILE_ID_PREFIX: &str = "file:";
const EMPTY_REPOSITORY_ERROR: &str =
    "the repository is empty or not ready, so its files are kept as they are; push to it, or set `content`";
/// Times are in whole seconds, and lists lag behind edits.
const SINCE_OVERLAP: SignedDuration = SignedDuration::from_secs(60);

/// A kind of document in a repository.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Content {
    Files,
    Issues,
    Pulls,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Cursor {
    commit: Option<String>,
    since: Option<Timestamp>,
}

/// A list of the API. A listing goes through several, one after the other.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    Files,
    Issues,
    IssueComments,
    PullComments,
}

#[derive(Serialize, Deserialize)]
struct PageToken {
    step: Step,
    /// `None` for the first page of `step`. For files, the path of a directory.
    link: Option<String>,
    next_cursor: Cursor,
}

/// The entries of a page, and the `link` of the next one of the same step.
type StepPage = (Vec<Entry<Record>>, Option<String>);

pub(super) enum Record {
    File(Box<File>, String),
    /// With the comments that a snapshot has listed.
    Issue(Box<Issue>, CommentLists),
    /// An issue that is known only from a changed comment.
    IssueNumber(u64),
    /// A file in a repository that has no commit.
    Unavailable(String),
}

pub(super) struct GitHub {
    api: RepositoryApi,
    branch: String,
    content: Vec<Content>,
    rules: FileRules,
    /// The commit that this listing reads.
    commit: Option<String>,
    tree_cache: TreeCache,
    /// The time of `commit`, once a file is downloaded.
    commit_time: Mutex<Option<Option<Timestamp>>>,
    /// The comments of a snapshot, by issue. It has only the kinds whose list this run has read from the start.
    listed_comments: Mutex<BTreeMap<CommentKind, BTreeMap<u64, Comments>>>,
    comment_reader: CommentReader,
    /// The issues that a poll has listed.
    listed_numbers: Mutex<HashSet<u64>>,
}

fn to_file_document((file, sha): BlobFile) -> Document<Record> {
    let (id, size_bytes) = (file.id.clone(), file.size);
    Document { size_bytes, ..Document::new(id, Record::File(Box::new(file), sha.to_owned())) }
}

impl GitHub {
    /// An empty `content` means all of it.
    pub fn new(api: RepositoryApi, branch: &str, content: &[Content], rules: FileRules) -> Self {
        let all = [Content::Files, Content::Issues, Content::Pulls];
        Self {
            api,
            branch: branch.to_owned(),
            content: all.into_iter().filter(|kind| content.is_empty() || content.contains(kind)).collect(),
            rules,
            commit: None,
            tree_cache: TreeCache::default(),
            commit_time: Mutex::default(),
            listed_comments: Mutex::default(),
            comment_reader: CommentReader::default(),
            listed_numbers: Mutex::default(),
        }
    }

    fn includes_issue(&self, is_pull: bool) -> bool {
        self.content.contains(if is_pull { &Content::Pulls } else { &Content::Issues })
    }

    /// A snapshot lists all comments first, which saves a request for each issue. A poll lists them last, to find
    /// the issues whose time an edited comment did not change.
    fn list_steps(&self, is_poll: bool) -> Vec<Step> {
        let mut steps = match is_poll {
            true => vec![Step::Files, Step::Issues, Step::IssueComments, Step::PullComments],
            false => vec![Step::Files, Step::IssueComments, Step::PullComments, Step::Issues],
        };
        steps.retain(|step| match step {
            Step::Files => self.content.contains(&Content::Files),
            Step::Issues | Step::IssueComments => self.content != [Content::Files],
            Step::PullComments => self.content.contains(&Content::Pulls),
        });
        steps
    }

    fn build_file_url(&self, path: &str) -> String {
        self.api.build_web_url(&format!("blob/{}/{path}", self.branch))
    }

    /// Fails unless the issues can be listed. Returns the server's time.
    fn probe_issues(&self) -> Result<Timestamp, SourceError> {
        let response =
            self.api.send_get(self.api.build_url(&["issues"], &[("per_page", "1")]), JSON_MEDIA_TYPE)?;
        response.parse_json::<Vec<IgnoredAny>>()?;
        Ok(response.get_date().unwrap_or_else(Timestamp::now))
    }

    fn get_tree_reader(&self) -> TreeReader<'_> {
        TreeReader { api: &self.api, rules: &self.rules, cache: &self.tree_cache }
    }

    fn list_files(
        &self,
        old_commit: Option<&str>,
        prefix: &str,
        context: ReadContext,
    ) -> Result<StepPage, SourceError> {
        let Some(commit) = self.commit.as_deref() else {
            let item = Item::Unlisted(Problem::new(FILE_ID_PREFIX, EMPTY_REPOSITORY_ERROR));
            return Ok((vec![Entry::Item(item)], None));
        };
        if old_commit == Some(commit) {
            return Ok((Vec::new(), None));
        }
        let (change, next_prefix) = self.get_tree_reader().compare_directory(old_commit, commit, prefix)?;
        let mapping = PathMapping { id_prefix: FILE_ID_PREFIX, url: Some(&|path| self.build_file_url(path)) };
        let (items, changed_files) =
            change.new.files.list_changes_since(&change.old.files, mapping, &self.rules, context.cache);
        let documents = changed_files.into_iter().map(to_file_document).map(Entry::Document);
        Ok((items.into_iter().map(Entry::Item).chain(documents).collect(), next_prefix))
    }

    fn list_issues(&self, since: Option<&str>, link: Option<&str>) -> Result<StepPage, SourceError> {
        // In order of creation, an edit during the listing can repeat an entry but not hide one.
        let mut query = vec![("state", "all"), ("sort", "created"), ("direction", "asc")];
        query.extend(since.map(|since| ("since", since)));
        let page = self.api.fetch_page::<Issue>(&["issues"], &query, link)?;
        self.listed_numbers.lock().extend(page.entries.iter().map(|issue| issue.number));
        let mut entries = Vec::new();
        for issue in page.entries.into_iter().filter(|issue| self.includes_issue(issue.is_pull())) {
            let mut lists = CommentLists::new();
            for (kind, by_issue) in self.listed_comments.lock().iter_mut() {
                lists.insert(*kind, by_issue.remove(&issue.number).unwrap_or_default());
            }
            entries.push(Entry::Document(Document::new(
                issue.format_id(),
                Record::Issue(Box::new(issue), lists),
            )));
        }
        Ok((entries, page.next_link))
    }

    /// Reads a page of a snapshot's comments into memory, and returns the link to the next. If the list cannot be
    /// read to its end in this run, each issue's comments are fetched with the issue.
    fn load_comments(&self, kind: CommentKind, link: Option<&str>) -> Result<Option<String>, SourceError> {
        let loaded = self.listed_comments.lock().remove(&kind);
        let Some(mut by_issue) = loaded.or(link.is_none().then(BTreeMap::new)) else { return Ok(None) };
        let (comments, next_link) = match fetch_repository_comments(&self.api, kind, None, link) {
            Err(error)
                if matches!(error.get_class(), Some(ResponseClass::Rejected | ResponseClass::Transient)) =>
            {
                return Ok(None);
            }
            other => other?,
        };
        for comment in comments {
            if let Some(number) = comment.get_issue_number() {
                by_issue.entry(number).or_default().insert(comment.id, comment);
            }
        }
        self.listed_comments.lock().insert(kind, by_issue);
        Ok(next_link)
    }

    /// Lists the issues that have a changed comment, unless this poll has listed them.
    fn list_commented_issues(
        &self,
        kind: CommentKind,
        since: &str,
        link: Option<&str>,
    ) -> Result<StepPage, SourceError> {
        let (comments, next_link) = match fetch_repository_comments(&self.api, kind, Some(since), link) {
            // A snapshot does not need this list.
            Err(error) if error.get_class() == Some(ResponseClass::Rejected) => {
                return Err(SourceError::Expired);
            }
            other => other?,
        };
        let mut entries = Vec::new();
        for comment in comments {
            if let Some(number) = comment.get_issue_number()
                && self.listed_numbers.lock().insert(number)
            {
                let id = format_issue_id(number, comment.is_on_pull());
                entries.push(Entry::Document(Document::new(id, Record::IssueNumber(number))));
            }
        }
        Ok((entries, next_link))
    }

    fn get_file_document(&self, id: &str, path: &str) -> Result<Option<Document<Record>>, SourceError> {
        let Some(commit) = &self.commit else {
            return Ok(Some(Document::new(id, Record::Unavailable(id.to_owned()))));
        };
        let directory = self.get_tree_reader().find_directory(commit, path)?;
        let mapping = PathMapping { id_prefix: FILE_ID_PREFIX, url: Some(&|path| self.build_file_url(path)) };
        Ok(directory.files.get_file(path, mapping).map(to_file_document))
    }

    fn read_file(&self, mut file: File, sha: &str, context: ReadContext) -> Result<Item, SourceError> {
        if let Some(item) = file.resolve_without_download(context.cache, &self.rules) {
            return Ok(item);
        }
        file.updated_at = match (&mut *self.commit_time.lock(), &self.commit) {
            (Some(time), _) => *time,
            (unloaded, Some(commit)) => *unloaded.insert(fetch_commit_time(&self.api, commit)?),
            (_, None) => None,
        };
        Ok(file.extract_item(context.source_id, download_blob(&self.api, sha)?, &self.rules))
    }

    fn read_issue(
        &self,
        issue: &Issue,
        mut lists: CommentLists,
        source_id: &str,
    ) -> Result<Option<Item>, SourceError> {
        if !self.includes_issue(issue.is_pull()) {
            return Ok(None);
        }
        let missing_kinds = issue.list_missing_kinds(&lists);
        lists.extend(self.comment_reader.fetch_comments(&self.api, issue.number, &missing_kinds)?);
        Ok(Some(issue.build_item(source_id, &lists)))
    }
}

impl Connector for GitHub {
    type Record = Record;

    fn describe(&self) -> Description {
        let description = Description::new("github", Shape::Listing)
            .scoped_by("repository", self.api.build_url(&[], &[]).as_str().to_lowercase())
            .scoped_by("branch", &*self.branch)
            .scoped_by("content", serde_json::json!(self.content));
        Description { has_cursor: true, ..self.rules.describe(description) }
    }

    fn probe_root(&self) -> Result<(), SourceError> {
        if self.content == [Content::Files] {
            fetch_head(&self.api, &self.branch)?;
        } else {
            self.probe_issues()?;
        }
        Ok(())
    }

    fn begin_listing(&mut self, request: PageRequest) -> Result<(), SourceError> {
        self.commit = match request.page_token {
            Some(token) => parse_cursor::<PageToken>(token)?.next_cursor.commit,
            None if self.content.contains(&Content::Files) => fetch_head(&self.api, &self.branch)?,
            None => None,
        };
        self.tree_cache = TreeCache::default();
        self.listed_comments.get_mut().clear();
        *self.commit_time.get_mut() = None;
        self.listed_numbers.get_mut().clear();
        Ok(())
    }

    fn list_page(&self, request: PageRequest, context: ReadContext) -> Result<Page<Record>, SourceError> {
        let cursor: Cursor = request.cursor.map(parse_cursor).transpose()?.unwrap_or_default();
        let steps = self.list_steps(cursor.since.is_some());
        let PageToken { step, link, mut next_cursor } = match request.page_token {
            Some(token) => parse_cursor(token)?,
            None => PageToken {
                step: steps.first().copied().unwrap_or(Step::Files),
                link: None,
                next_cursor: Cursor { commit: self.commit.clone().or(cursor.commit.clone()), since: None },
            },
        };
        if step != Step::Files && next_cursor.since.is_none() {
            let now = self.probe_issues()?;
            next_cursor.since = Some(now.saturating_sub(SINCE_OVERLAP).unwrap_or(now));
        }
        let (since, link) = (cursor.since.map(|since| format!("{since:.0}")), link.as_deref());
        let (entries, next_link) = match step {
            Step::Files => self.list_files(cursor.commit.as_deref(), link.unwrap_or_default(), context)?,
            Step::Issues => self.list_issues(since.as_deref(), link)?,
            Step::IssueComments | Step::PullComments => {
                let kind =
                    if step == Step::PullComments { CommentKind::Line } else { CommentKind::Conversation };
                match &since {
                    Some(since) => self.list_commented_issues(kind, since, link)?,
                    None => (Vec::new(), self.load_comments(kind, link)?),
                }
            }
        };
        let next_step = match next_link {
            Some(_) => Some(step),
            None => steps.into_iter().skip_while(|other| *other != step).nth(1),
        };
        let next = match next_step {
            Some(step) => NextPage::Token(format_cursor(&PageToken { step, link: next_link, next_cursor })),
            None => NextPage::End(Some(format_cursor(&next_cursor))),
        };
        Ok(Page { entries, next })
    }

    fn get_document(&self, id: &str) -> Result<Option<Document<Record>>, SourceError> {
        let number = match id.split_once(':') {
            Some(("file", path)) if self.content.contains(&Content::Files) => {
                return self.get_file_document(id, path);
            }
            Some((kind @ ("issue" | "pull"), number)) if self.includes_issue(kind == "pull") => {
                number.parse()
            }
            _ => return Ok(None),
        };
        let Ok(number) = number else { return Ok(None) };
        let issue = Issue::fetch(&self.api, number)?;
        Ok((issue.format_id() == id)
            .then(|| Document::new(id, Record::Issue(Box::new(issue), CommentLists::new()))))
    }

    fn read_document(
        &self,
        record: Record,
        _: DocumentAcl,
        context: ReadContext,
    ) -> Result<Option<Item>, SourceError> {
        match record {
            Record::File(file, sha) => self.read_file(*file, &sha, context).map(Some),
            Record::Issue(issue, lists) => self.read_issue(&issue, lists, context.source_id),
            Record::IssueNumber(number) => {
                self.read_issue(&Issue::fetch(&self.api, number)?, CommentLists::new(), context.source_id)
            }
            Record::Unavailable(id) => Ok(Some(Item::Failed(Problem::new(id, EMPTY_REPOSITORY_ERROR)))),
        }
    }

    fn can_fetch_hinted_id(&self, id: &str) -> bool {
        !id.starts_with(FILE_ID_PREFIX)
    }
}
