use std::assert_matches;

use serde_json::json;
use truesync_http::{HttpError, HttpRequest, collect_pages};
use truesync_testkit::mock_server::Response;

use crate::fixture::*;

fn build_page(entry: u8, next_link: &str) -> Response {
    Response::json(json!([entry]))
        .with_header("Link", &format!(r#"</first>; rel="prev", <{next_link}>; rel="next""#))
}

fn list_entries(server: &ScriptedServer) -> Result<Vec<u8>, HttpError> {
    let client = create_client(server);
    collect_pages(|link| {
        let response = client.send(HttpRequest::get(client.resolve_link(link.unwrap_or("/first"))?))?;
        Ok((response.parse_json()?, response.get_next_link().map(str::to_owned)))
    })
}

#[test]
fn next_links_are_followed_to_the_last_page() {
    let server = start_scripted_server([
        build_page(1, "/second"),
        build_page(2, "/third"),
        Response::json(json!([3])),
    ]);
    assert_eq!(list_entries(&server).unwrap(), [1, 2, 3]);
    let paths: Vec<_> = server.take_requests().into_iter().map(|request| request.path).collect();
    assert_eq!(paths, ["/first", "/second", "/third"]);
}

#[test]
fn a_repeated_page_token_fails_the_list() {
    let server =
        start_scripted_server([build_page(1, "/second"), build_page(2, "/third"), build_page(3, "/second")]);
    assert_matches!(list_entries(&server), Err(HttpError::RepeatedPageToken));
    assert_eq!(server.take_requests().len(), 3);
}

#[test]
fn a_failed_page_fails_the_list() {
    let server = start_scripted_server([build_page(1, "/second"), Response::new(200, "[2")]);
    assert_matches!(list_entries(&server), Err(HttpError::InvalidResponse { .. }));
}

#[test]
fn a_link_to_another_origin_is_not_followed() {
    let other_server = start_scripted_server([Response::json(json!([]))]);
    let server = start_scripted_server([build_page(1, &other_server.url)]);
    assert_matches!(list_entries(&server), Err(HttpError::CrossOriginLink { .. }));
    assert_eq!(other_server.take_requests().len(), 0);
}
