use std::{assert_matches, time::Duration};

use truesync_http::{CancellationToken, HttpError, HttpRequest, OAuth, ResponseClass};
use truesync_testkit::{harness::wait_until, mock_server::Response};

use crate::fixture::*;

#[test]
fn a_transient_failure_or_a_short_rate_limit_is_retried_with_the_same_body() {
    let server = start_scripted_server([
        Response::new(502, ""),
        Response::new(429, ""),
        Response::rate_limited(503, 0),
        Response::rate_limited(403, 0),
        Response::new(429, "").with_header("Retry-After", "Thu, 01 Jan 2015 00:00:00 GMT"),
        Response::new(200, "text"),
    ]);
    let client = create_client(&server);
    let response = client.send(HttpRequest::post(client.build_url(&[], &[]), "text/plain", "query")).unwrap();
    assert_eq!(response.body, b"text");
    let bodies: Vec<_> = server.take_requests().into_iter().map(|request| request.body).collect();
    assert_eq!(bodies, [b"query"; 6]);
}

#[test]
fn retries_are_bounded() {
    let server = start_scripted_server([Response::rate_limited(429, 0)]);
    assert_matches!(download(&create_client(&server)), Err(HttpError::RateLimited { .. }));
    assert_eq!(server.take_requests().len(), 11);

    let server = start_scripted_server([Response::new(500, "")]);
    assert_eq!(download(&create_client(&server)).unwrap_err().get_class(), Some(ResponseClass::Transient));
    assert_eq!(server.take_requests().len(), 5);
}

#[test]
fn a_server_whose_requests_all_fail_counts_as_unavailable() {
    let client = create_client(&start_scripted_server([Response::rate_limited(503, 0)]));
    for _ in 0..32 {
        assert!(!download(&client).unwrap_err().affects_all_requests());
    }
    assert_matches!(download(&client), Err(HttpError::Unavailable { .. }));
}

#[test]
fn a_long_rate_limit_is_an_error_with_its_delay_and_stops_later_requests() {
    let (day, year) = (Duration::from_hours(24), Duration::from_hours(24 * 365));
    for (response, expected_delay) in [
        (Response::rate_limited(429, (2 * day).as_secs()), day..=2 * day),
        (Response::rate_limited(503, (2 * day).as_secs()), day..=2 * day),
        (
            Response::new(429, "").with_header("Retry-After", "Fri, 01 Jan 2100 00:00:00 GMT"),
            year..=100 * year,
        ),
        (
            Response::new(403, "")
                .with_header("X-RateLimit-Remaining", "0")
                .with_header("X-RateLimit-Reset", "4102444800"),
            year..=100 * year,
        ),
    ] {
        let server = start_scripted_server([response, Response::new(200, "")]);
        let client = create_client(&server);
        for _ in 0..2 {
            let error = download(&client).unwrap_err();
            assert!(expected_delay.contains(&error.get_retry_after().unwrap()), "{error}");
            assert!(error.affects_all_requests());
        }
        assert_eq!(server.take_requests().len(), 1);
    }
}

#[test]
fn a_long_delay_after_the_last_retry_stops_later_requests_too() {
    let short_limits = std::iter::repeat_n(Response::rate_limited(429, 0), 10);
    let server = start_scripted_server(
        short_limits.chain([Response::rate_limited(429, 86_400), Response::new(200, "")]),
    );
    let client = create_client(&server);
    for _ in 0..2 {
        assert_matches!(download(&client), Err(HttpError::RateLimited { .. }));
    }
}

#[test]
fn cancellation_ends_the_wait_for_a_rate_limit_of_the_server_or_its_token_endpoint() {
    for is_token_request in [false, true] {
        // Without a body, only the wait can notice the cancellation.
        let server = start_scripted_server([Response::rate_limited(429, 110), Response::new(200, "")]);
        let cancellation = CancellationToken::default();
        let mut client = create_client(&server).with_cancellation(cancellation.clone());
        if is_token_request {
            client = client.with_authenticator(OAuth::new(&server.url, || Ok(Vec::new())).unwrap());
        }
        let thread = std::thread::spawn(move || download(&client));
        wait_until(|| !server.take_requests().is_empty());
        cancellation.cancel();
        wait_until(|| thread.is_finished());
        assert_matches!(thread.join().unwrap(), Err(HttpError::Cancelled));
        assert_eq!(server.take_requests().len(), 0);
    }
}

#[test]
fn a_rate_limit_without_a_delay_outlasts_the_retries_of_a_failure() {
    let short_limits = std::iter::repeat_n(Response::rate_limited(429, 0), 3);
    let server = start_scripted_server(short_limits.chain([Response::new(429, "")]));
    let client = create_client(&server).with_retry_limits(3, Duration::from_mins(2));
    assert!(download(&client).unwrap_err().get_retry_after() >= Some(Duration::from_secs(8)));
}

#[test]
fn a_rate_limit_error_has_the_message_of_the_server_and_its_delay_in_milliseconds() {
    let response = Response::new(429, r#"{"error":{"message":"Daily quota exceeded"}}"#);
    let server = start_scripted_server([response.with_header("retry-after-ms", "3600500")]);
    let message = download(&create_client(&server)).unwrap_err().to_string();
    assert!(message.contains(" s (Daily quota exceeded); run again later"), "{message}");
    assert_eq!(server.take_requests().len(), 1);
}
