//! Reads the lists of Graph and of SharePoint for a group source.

use serde::{Serialize, de::DeserializeOwned};

use super::api::fetch_page;
use crate::{
    groups::GroupContext,
    http::{HttpClient, HttpError},
};

/// A client that keeps the pages of its lists, so that an interrupted read can resume.
pub(super) struct ListReader<'a> {
    pub client: HttpClient,
    pub context: &'a GroupContext,
    /// The settings that select the entries.
    pub scope: &'a str,
}

impl ListReader<'_> {
    pub fn list_entries<T: Serialize + DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<Vec<T>, HttpError> {
        let url = self.client.build_url(path, query);
        self.context
            .collect_pages(&format!("{} {url}", self.scope), |link| fetch_page(&self.client, &url, link))
    }
}
