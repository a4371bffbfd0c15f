use std::collections::HashSet;

use xxhash_rust::xxh3::xxh3_128;

use crate::error::HttpError;

/// The page tokens of one listing. A token that repeats means that the listing might never end.
#[derive(Debug, Default)]
pub struct PageTokens(HashSet<u128>);

impl PageTokens {
    /// Records `token`, and fails if it was recorded before.
    pub fn insert(&mut self, token: &str) -> Result<(), HttpError> {
        if self.0.insert(xxh3_128(token.as_bytes())) { Ok(()) } else { Err(HttpError::RepeatedPageToken) }
    }
}

/// Returns the entries of all pages of a short list. `fetch_page` takes the token of a page, `None` for the
/// first, and returns its entries and the token of the next page.
pub fn collect_pages<T>(
    mut fetch_page: impl FnMut(Option<&str>) -> Result<(Vec<T>, Option<String>), HttpError>,
) -> Result<Vec<T>, HttpError> {
    let mut seen_tokens = PageTokens::default();
    let (mut entries, mut next_token) = fetch_page(None)?;
    while let Some(token) = next_token {
        seen_tokens.insert(&token)?;
        let (page_entries, following_token) = fetch_page(Some(&token))?;
        entries.extend(page_entries);
        next_token = following_token;
    }
    Ok(entries)
}
