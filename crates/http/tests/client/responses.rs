use std::assert_matches;

use serde_json::json;
use truesync_http::{HttpClient, HttpError, HttpRequest, HttpResponse, ResponseClass};
use truesync_testkit::mock_server::Response;

use crate::fixture::*;

#[test]
fn any_2xx_status_is_a_success_but_not_each_is_a_whole_download() {
    for (status, is_whole) in
        [(200, true), (201, false), (202, false), (203, true), (206, false), (207, false), (299, false)]
    {
        let response =
            send_get(&create_client(&start_scripted_server([Response::new(status, "[1]")]))).unwrap();
        assert_eq!(response.parse_json::<Vec<u8>>().unwrap(), [1], "{status}");
        assert_eq!(response.into_content().is_ok(), is_whole, "{status}");
    }
    let response = send_get(&create_client(&start_scripted_server([Response::new(204, "")]))).unwrap();
    response.check_success().unwrap();
}

#[test]
fn a_permanent_failure_has_a_class_and_the_message_of_the_server_and_is_not_retried() {
    for (status, class) in [
        (400, ResponseClass::Rejected),
        (403, ResponseClass::Forbidden),
        (404, ResponseClass::NotFound),
        (410, ResponseClass::NotFound),
        (501, ResponseClass::Rejected),
    ] {
        let server =
            start_scripted_server([Response::new(status, json!({"message": "no space"}).to_string())]);
        let error = download(&create_client(&server)).unwrap_err();
        assert_eq!(error.get_class(), Some(class));
        assert!(
            error.to_string().starts_with(&format!("{} responded with {status} (no space)", server.url)),
            "{error}"
        );
        assert!(!error.affects_all_requests());
        assert_eq!(server.take_requests().len(), 1);
    }
}

#[test]
fn a_classifier_overrides_the_status_and_decides_on_retries() {
    fn classify_response(response: &HttpResponse) -> Option<ResponseClass> {
        if response.body_contains("ratelimited") {
            return Some(ResponseClass::RateLimited(response.get_retry_after()));
        }
        response.body_contains("not_found").then_some(ResponseClass::NotFound)
    }
    let server = start_scripted_server([
        Response::new(200, "RateLimited").with_header("Retry-After", "0"),
        Response::new(200, "text"),
        Response::new(200, "channel_not_found"),
        Response::new(500, "not_found"),
        Response::new(403, ""),
    ]);
    let client = create_client(&server).with_classifier(classify_response);
    assert_eq!(download(&client).unwrap(), b"text");
    for class in [ResponseClass::NotFound, ResponseClass::NotFound, ResponseClass::Forbidden] {
        assert_eq!(download(&client).unwrap_err().get_class(), Some(class));
    }
    assert_eq!(server.take_requests().len(), 5);
}

#[test]
fn a_body_over_the_size_limit_fails_with_or_without_a_declared_length() {
    const MAX_BYTES: usize = 40_000;
    for is_chunked in [false, true] {
        let build_response = |byte_count| {
            let response = Response::new(200, vec![b'x'; byte_count]);
            if is_chunked { response.with_chunked_encoding() } else { response }
        };
        let server = start_scripted_server([MAX_BYTES, MAX_BYTES + 1].map(build_response));
        let client = create_client(&server);
        let request = HttpRequest { max_response_bytes: MAX_BYTES, ..build_get(&client) };
        assert_eq!(client.send(request.clone()).unwrap().body.len(), MAX_BYTES);
        assert_matches!(client.send(request).err(), Some(HttpError::TooLarge { max_bytes: MAX_BYTES }));
        assert_eq!(server.take_requests().len(), 2);
    }
}

#[test]
fn a_base_url_must_be_http_without_a_password() {
    for url in ["127.0.0.1", "ftp://127.0.0.1", "http://user:password@127.0.0.1"] {
        assert_matches!(HttpClient::new(url).err(), Some(HttpError::InvalidBaseUrl), "{url}");
    }
}

#[test]
fn path_segments_and_query_values_are_escaped() {
    let server = start_scripted_server([Response::new(200, "")]);
    let client = HttpClient::new(&format!("{}/v1/", server.url)).unwrap();
    client.send(HttpRequest::get(client.build_url(&["a/b?c"], &[("q", "x&y=z")]))).unwrap();
    let request = &server.take_requests()[0];
    assert_eq!((&*request.path, request.get_query_parameter("q")), ("/v1/a%2Fb%3Fc", "x&y=z"));
}
