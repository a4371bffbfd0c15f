//! A source that replays scripted steps and records its requests.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use parking_lot::Mutex;
use truesync::{
    CancellationToken, DocumentAcl, KnowledgeDocument, Principal, Source, Tombstone,
    sources::{
        Description, Fetch, Fetched, Item, Listing, Problem, Request, Shape, SourceError, Token,
        http::HttpError,
    },
};

pub const SOURCE_NAME: &str = "wiki";

#[derive(Clone, Debug)]
pub enum Step {
    Send(Item),
    /// Sends the document only if `Listing::recall` does not know its token.
    Offer(KnowledgeDocument, Token),
    Fail,
    RateLimit,
    Expire,
    Cancel(CancellationToken),
}

pub struct ScriptedSource {
    pub description: Description,
    /// The steps of each future `list` call. When it is empty, the listing is empty.
    pub responses: VecDeque<Vec<Step>>,
    pub page_size: usize,
    pub cursor_now: Option<String>,
    pub requests: Vec<Request>,
    /// The ids of `Step::Offer` documents whose token was unknown.
    pub read_ids: Vec<String>,
    /// Fetch results by id; any other id is `Fetched::Gone`. `None` disables the fetcher.
    pub fetch_results: Option<BTreeMap<String, Fetched>>,
    pub on_fetch: Box<dyn Fn() -> Result<(), SourceError> + Sync>,
    pub fetched_ids: Mutex<Vec<String>>,
}

impl ScriptedSource {
    pub fn new(shape: Shape) -> Self {
        Self {
            description: Description::new("script", shape),
            responses: VecDeque::new(),
            page_size: 1,
            cursor_now: None,
            requests: Vec::new(),
            read_ids: Vec::new(),
            fetch_results: None,
            on_fetch: Box::new(|| Ok(())),
            fetched_ids: Mutex::default(),
        }
    }

    pub fn set_fetch_result(&mut self, id: &str, result: Fetched) {
        self.fetch_results.get_or_insert_default().insert(id.to_owned(), result);
    }
}

impl Source for ScriptedSource {
    fn describe(&self) -> Description {
        self.description.clone()
    }

    fn cursor_now(&mut self) -> Result<Option<String>, SourceError> {
        Ok(self.cursor_now.clone())
    }

    fn list(&mut self, request: &Request, listing: &dyn Listing) -> Result<(), SourceError> {
        self.requests.push(request.clone());
        let mut page = Vec::new();
        for step in self.responses.pop_front().unwrap_or_default() {
            match step {
                Step::Send(item) => page.push(item),
                Step::Offer(document, token) => match listing.recall(token) {
                    Some(item) => page.push(item),
                    None => {
                        self.read_ids.push(document.external_id().to_owned());
                        page.push(Item::Document(document, Some(token)));
                    }
                },
                Step::RateLimit => {
                    let error = HttpError::RateLimited {
                        message: None,
                        origin: String::new(),
                        retry_after: Duration::from_hours(1),
                    };
                    return listing.send(page).and(Err(error.into()));
                }
                Step::Fail => return listing.send(page).and(Err(make_outage_error())),
                Step::Expire => return listing.send(page).and(Err(SourceError::Expired)),
                Step::Cancel(cancel) => cancel.cancel(),
            }
            if page.len() >= self.page_size {
                listing.send(std::mem::take(&mut page))?;
            }
        }
        listing.send(page)
    }

    fn fetcher(&self) -> Option<&dyn Fetch> {
        self.fetch_results.is_some().then_some(self)
    }
}

impl Fetch for ScriptedSource {
    fn fetch(&self, _: &str, id: &str) -> Result<Fetched, SourceError> {
        self.fetched_ids.lock().push(id.to_owned());
        (self.on_fetch)()?;
        Ok(self.fetch_results.as_ref().unwrap().get(id).cloned().unwrap_or(Fetched::Gone))
    }
}

pub fn make_outage_error() -> SourceError {
    SourceError::BrokeOff("the server is down".to_owned())
}

pub fn make_document(id: &str, body: &str) -> KnowledgeDocument {
    make_document_with_acl(id, body, DocumentAcl::default())
}

pub fn make_document_with_acl(id: &str, body: &str, acl: DocumentAcl) -> KnowledgeDocument {
    KnowledgeDocument::builder(SOURCE_NAME, id).body(body).acl(acl).build().unwrap()
}

pub fn make_user_acl(users: &[&str]) -> DocumentAcl {
    DocumentAcl::restricted(users.iter().map(|user| Principal::new("user", *user)))
}

pub fn send_item(item: impl Into<Item>) -> Step {
    Step::Send(item.into())
}

pub fn send_document(id: &str, body: &str) -> Step {
    send_item(make_document(id, body))
}

/// Each body depends only on its number, so the same `numbers` with another `prefix` are renames.
pub fn send_documents(prefix: &str, numbers: std::ops::Range<usize>) -> Vec<Step> {
    numbers.map(|number| send_document(&format!("{prefix}{number}"), &format!("body {number}"))).collect()
}

pub fn offer_document(id: &str, body: &str) -> Step {
    Step::Offer(make_document(id, body), Token::of(id).and(body))
}

pub fn send_tombstone(id: &str) -> Step {
    send_item(Tombstone::new(SOURCE_NAME, id).unwrap())
}

pub fn send_present(id: &str) -> Step {
    send_item(Item::Present(id.to_owned()))
}

pub fn send_failure(id: &str) -> Step {
    send_item(Item::Failed(Problem::new(id, "unreadable")))
}

pub fn send_failure_with_acl(id: &str, acl: DocumentAcl) -> Step {
    send_item(Item::Failed(Problem::new(id, "unreadable").with_acl(acl)))
}

pub fn send_doubt() -> Step {
    send_item(Item::Doubt(Problem::new("page 2", "truncated")))
}

pub fn send_checkpoint(token: &str) -> Step {
    send_item(Item::Checkpoint(token.to_owned()))
}

pub fn send_cursor(token: &str) -> Step {
    send_item(Item::Cursor(Some(token.to_owned())))
}

pub fn make_found(id: &str, body: &str) -> Fetched {
    Fetched::Found(make_document(id, body), None)
}

pub fn make_cannot_tell() -> Fetched {
    Fetched::CannotTell(Problem::new("", "timed out"))
}
