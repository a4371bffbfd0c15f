use std::assert_matches;

use truesync_http::{HttpError, HttpRequest};
use truesync_testkit::mock_server::Response;

use crate::fixture::*;

#[test]
fn five_redirects_are_followed_and_six_are_not() {
    let redirects = [301, 302, 303, 307, 308].map(|status| build_redirect(status, "next"));
    let server = start_scripted_server(redirects.into_iter().chain([Response::new(200, "text")]));
    assert_eq!(download(&create_client(&server)).unwrap(), b"text");

    let server = start_scripted_server([build_redirect(302, "next")]);
    assert_matches!(download(&create_client(&server)), Err(HttpError::TooManyRedirects { max_count: 5, .. }));
    assert_eq!(server.take_requests().len(), 6);
}

#[test]
fn a_redirect_to_another_scheme_is_refused() {
    let other_server = start_scripted_server([Response::new(200, "")]);
    let server = start_scripted_server([build_redirect(302, &other_server.url.replace("http:", "ftp:"))]);
    assert_matches!(download(&create_client(&server)), Err(HttpError::InsecureRedirect { .. }));
}

#[test]
fn a_post_or_a_request_that_opts_out_follows_no_redirect() {
    let server = start_scripted_server([build_redirect(307, "/moved")]);
    let client = create_client(&server);
    for request in [
        HttpRequest::post(client.build_url(&[], &[]), "text/plain", "text"),
        HttpRequest { follows_redirects: false, ..build_get(&client) },
    ] {
        let error = client.send(request).unwrap().check_success().unwrap_err();
        assert!(error.to_string().contains("307, so it has moved"), "{error}");
        assert_eq!(server.take_requests().len(), 1);
    }
}

#[test]
fn a_401_from_another_origin_repeats_the_request_once_and_concerns_only_that_resource() {
    let storage = start_scripted_server([Response::new(401, ""), Response::new(200, "text")]);
    let server = start_scripted_server([build_redirect(302, &storage.url)]);
    assert_eq!(download(&create_client(&server)).unwrap(), b"text");
    assert_eq!(server.take_requests().len(), 2);

    let storage = start_scripted_server([Response::new(401, "")]);
    let server = start_scripted_server([build_redirect(302, &storage.url)]);
    assert!(!download(&create_client(&server)).unwrap_err().affects_all_requests());
    assert_eq!(server.take_requests().len(), 2);
}
