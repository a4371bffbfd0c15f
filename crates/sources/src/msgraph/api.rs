//! The requests of Microsoft Graph that documents and groups share.

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    SourceError,
    http::{HttpClient, HttpError, HttpRequest, Url, is_path_segment},
};

/// What follows `msgraph:` in the `from` of a source.
#[derive(Clone)]
pub(super) enum Address {
    Drive(String),
    Site(Url),
}

/// The site collection of a library. The ids of its users and groups are local to it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Site {
    /// The GUID of the site collection, or else the id of a drive that is in none.
    pub id: String,
    pub url: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct ListResponse<T> {
    pub value: Vec<T>,
    #[serde(rename = "@odata.nextLink", alias = "odata.nextLink")]
    pub next_link: Option<String>,
    #[serde(rename = "@odata.deltaLink")]
    pub delta_link: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SiteResponse {
    /// `HOST,COLLECTION,WEB`.
    pub id: String,
    web_url: Option<String>,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self, SourceError> {
        match Url::parse(text) {
            Ok(url) if url.has_host() && url.username().is_empty() && url.password().is_none() => Ok(Self::Site(url)),
            _ if is_path_segment(text) => Ok(Self::Drive(text.to_owned())),
            _ => Err(SourceError::Configuration(
                "a Graph source is msgraph:DRIVE with the drive's id, or msgraph:URL with a site's URL; correct it"
                    .to_owned(),
            )),
        }
    }
}

/// Returns the host and the decoded path of a site's `url`, as Graph addresses it.
pub(super) fn split_site_url(url: &Url) -> (&str, String) {
    let path = percent_decode_str(url.path()).decode_utf8_lossy();
    (url.host_str().unwrap_or_default(), path.trim_matches('/').to_owned())
}

impl SiteResponse {
    pub fn into_site(self) -> Site {
        Site { id: get_collection_id(&self.id), url: self.web_url }
    }
}

fn get_collection_id(site_id: &str) -> String {
    site_id.split(',').nth(1).unwrap_or(site_id).to_ascii_lowercase()
}

pub(super) fn get_json<T: DeserializeOwned>(client: &HttpClient, url: Url) -> Result<T, HttpError> {
    client.send(HttpRequest::get(url))?.parse_json()
}

/// Returns the page of a list at `link`, or else at `first_url`, and the link of the next page.
pub(super) fn fetch_page<T: DeserializeOwned>(
    client: &HttpClient,
    first_url: &Url,
    link: Option<&str>,
) -> Result<(Vec<T>, Option<String>), HttpError> {
    let url = link.map_or(Ok(first_url.clone()), |link| client.resolve_link(link))?;
    // SharePoint's own API responds with XML by default.
    let request = HttpRequest::get(url).with_header("accept", "application/json");
    let page: ListResponse<T> = client.send(request)?.parse_json()?;
    Ok((page.value, page.next_link))
}

pub(super) fn fetch_site(client: &HttpClient, url: &Url) -> Result<SiteResponse, HttpError> {
    let (host, path) = split_site_url(url);
    let address = if path.is_empty() { format!("sites/{host}") } else { format!("sites/{host}:/{path}") };
    get_json(client, client.build_url(&address.split('/').collect::<Vec<_>>(), &[]))
}

/// Returns the id of the root folder of a drive, and its site.
pub(super) fn fetch_root(client: &HttpClient, drive_id: &str) -> Result<(String, Site), HttpError> {
    let url =
        client.build_url(&["drives", drive_id, "root"], &[("$select", "id,parentReference,sharepointIds")]);
    let root: RootResponse = get_json(client, url)?;
    let site_id = root.sharepoint_ids["siteId"].as_str().or(root.parent_reference["siteId"].as_str());
    let url = root.sharepoint_ids["siteUrl"].as_str().map(str::to_owned);
    Ok((root.id, Site { id: site_id.map_or_else(|| drive_id.to_owned(), get_collection_id), url }))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RootResponse {
    id: String,
    #[serde(default)]
    parent_reference: Value,
    #[serde(default)]
    sharepoint_ids: Value,
}
