//! The articles of one space of a wiki. A document's id is the article's.

use serde::Deserialize;
use truesync_core::DocumentAcl;

use crate::{
    Description, Item, OpenContext, RemoteSettings, Secret, Selector, Shape, Source, SourceError,
    SourceSettings,
    driver::{Connector, Document, Driver, Entry, NextPage, Page, PageRequest, ReadContext},
    http::{Credential, HttpClient, HttpError, HttpRequest, HttpResponse, is_path_segment},
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WikiSettings {
    token_env: Option<String>,
    #[serde(flatten)]
    remote: RemoteSettings,
}

impl SourceSettings for WikiSettings {
    const NAME: &str = "wiki";
    const SELECTOR: Selector = Selector::Prefixes(&["wiki:"]);

    fn open(self, context: &OpenContext) -> Result<Box<dyn Source + Send>, SourceError> {
        let base_url = self.remote.base_url.as_deref().unwrap_or("https://wiki.example/api");
        let mut client = self.remote.build_client(base_url, &context.cancellation)?;
        if let Some(variable) = &self.token_env {
            client = client.with_authenticator(Credential::bearer(Secret::from_env(variable)?));
        }
        let wiki = Wiki { client, space: context.address.to_owned() };
        Ok(Box::new(Driver::new(wiki, &self.remote, context)))
    }
}

struct Wiki {
    client: HttpClient,
    space: String,
}

#[derive(Deserialize)]
struct Article {
    id: String,
    title: String,
    version: u64,
}

#[derive(Deserialize)]
struct ArticleList {
    articles: Vec<Article>,
    next: Option<String>,
}

impl Wiki {
    fn send_get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<HttpResponse, HttpError> {
        let url = self.client.build_url(&[&["spaces", &self.space], path].concat(), query);
        self.client.send(HttpRequest::get(url))
    }
}

impl Connector for Wiki {
    type Record = Article;

    fn describe(&self) -> Description {
        Description::new("wiki", Shape::Listing).scoped_by("space", &*self.space)
    }

    fn probe_root(&self) -> Result<(), SourceError> {
        Ok(self.send_get(&[], &[])?.check_success()?)
    }

    fn list_page(&self, request: PageRequest, _: ReadContext) -> Result<Page<Article>, SourceError> {
        let query = request.page_token.map(|token| ("after", token));
        let list: ArticleList = self.send_get(&["articles"], query.as_slice())?.parse_json()?;
        let to_entry = |article: Article| Entry::Document(Document::new(article.id.clone(), article));
        Ok(Page {
            entries: list.articles.into_iter().map(to_entry).collect(),
            next: NextPage::from_token(list.next),
        })
    }

    fn get_document(&self, id: &str) -> Result<Option<Document<Article>>, SourceError> {
        if !is_path_segment(id) {
            return Ok(None);
        }
        Ok(Some(Document::new(id, self.send_get(&["articles", id], &[])?.parse_json()?)))
    }

    fn read_document(
        &self,
        article: Article,
        acl: DocumentAcl,
        context: ReadContext,
    ) -> Result<Option<Item>, SourceError> {
        let version = format!("{} {}", article.version, article.title);
        let item = context.read_versioned(&article.id, &version, acl, |builder| {
            let body = self.send_get(&["articles", &article.id, "body"], &[])?.into_content()?;
            Ok(builder.title(article.title).body(String::from_utf8_lossy(&body)))
        })?;
        Ok(Some(item))
    }
}
