//! Tests `HttpClient` against mock servers on loopback.

#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod authentication;
mod fixture;
mod paging;
mod redirects;
mod responses;
mod retries;
