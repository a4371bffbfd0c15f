use std::assert_matches;

use serde_json::json;
use truesync_http::{Credential, HttpClient, HttpError, HttpRequest, OAuth, ResponseClass, Secret};
use truesync_testkit::mock_server::Response;

use crate::fixture::*;

const SECRET: &str = "hunter2";
/// `user:hunter2` in Base64.
const ENCODED_USER_INFO: &str = "dXNlcjpodW50ZXIy";

struct Scheme {
    credential: Credential,
    header_name: &'static str,
    header_value: String,
}

fn list_schemes() -> [Scheme; 3] {
    let secret = || Secret::new(SECRET);
    [
        (Credential::basic("user", secret()), "authorization", format!("Basic {ENCODED_USER_INFO}")),
        (Credential::bearer(secret()), "authorization", format!("Bearer {SECRET}")),
        (Credential::header("api-key", secret()), "api-key", SECRET.to_owned()),
    ]
    .map(|(credential, header_name, header_value)| Scheme { credential, header_name, header_value })
}

fn start_token_server(lifetime_seconds: u32) -> ScriptedServer {
    let build_response =
        |token| Response::json(json!({"access_token": token, "expires_in": lifetime_seconds}));
    start_scripted_server(["first", "second", "third"].map(build_response))
}

fn create_oauth_client(server: &ScriptedServer, token_server: &ScriptedServer) -> HttpClient {
    let oauth = OAuth::from_client_credentials(
        &token_server.url,
        "read all".into(),
        "app".into(),
        Secret::new(SECRET),
    );
    create_client(server).with_authenticator(oauth.unwrap())
}

#[track_caller]
fn assert_is_redacted(error: &HttpError) {
    let text = format!("{error} {error:?}");
    assert!(!text.contains(SECRET) && !text.contains(ENCODED_USER_INFO), "{text}");
}

#[test]
fn a_fixed_credential_is_sent_and_is_not_repeated_after_a_401() {
    for Scheme { credential, header_name, header_value } in list_schemes() {
        let server = start_scripted_server([Response::new(200, "text"), Response::new(401, "")]);
        let client = create_client(&server).with_authenticator(credential);
        assert_eq!(download(&client).unwrap(), b"text");
        let error = download(&client).unwrap_err();
        assert_eq!(error.get_class(), Some(ResponseClass::Unauthorized));
        assert!(error.affects_all_requests());
        assert_eq!(take_header_values(&server, header_name), [&*header_value; 2]);
    }
}

#[test]
fn a_secret_that_the_server_quotes_is_redacted_from_the_error() {
    for Scheme { credential, header_value, .. } in list_schemes() {
        assert!(!format!("{credential:?}").contains(SECRET));
        let body = json!({"error": {"message": format!("bad key {header_value} or {SECRET}")}}).to_string();
        let server = start_scripted_server([403, 401].map(|status| Response::new(status, &*body)));
        let client = create_client(&server).with_authenticator(credential);
        let forbidden_error = download(&client).unwrap_err();
        assert!(forbidden_error.to_string().contains("*** or ***"), "{forbidden_error}");
        assert_is_redacted(&forbidden_error);
        assert_is_redacted(&download(&client).unwrap_err());
    }
}

#[test]
fn an_error_omits_the_path_the_query_and_the_values_of_the_body() {
    let server = start_scripted_server([Response::new(404, ""), Response::json(json!([SECRET]))]);
    let client = create_client(&server);
    for _ in 0..2 {
        let response =
            client.send(HttpRequest::get(client.build_url(&[SECRET], &[("key", SECRET)]))).unwrap();
        assert_is_redacted(&response.parse_json::<Vec<u8>>().unwrap_err());
    }
}

#[test]
fn an_invalid_credential_fails_before_any_request() {
    let server = start_scripted_server([Response::new(200, "")]);
    for credential in [
        Credential::bearer(Secret::new(format!("{SECRET}\nx"))),
        Credential::header("api key", Secret::new(SECRET)),
    ] {
        let error = download(&create_client(&server).with_authenticator(credential)).unwrap_err();
        assert_matches!(error, HttpError::Authentication(_));
        assert_is_redacted(&error);
    }
    assert_eq!(server.take_requests().len(), 0);
}

#[test]
fn a_credential_follows_a_redirect_within_its_origin_only() {
    for Scheme { credential, header_name, header_value } in list_schemes() {
        let other_server = start_scripted_server([Response::new(200, "text")]);
        let server =
            start_scripted_server([build_redirect(302, "/moved"), build_redirect(307, &other_server.url)]);
        assert_eq!(download(&create_client(&server).with_authenticator(credential)).unwrap(), b"text");
        assert_eq!(take_header_values(&server, header_name), [&*header_value; 2]);
        assert_eq!(take_header_values(&other_server, header_name), [""]);
    }
}

#[test]
fn an_oauth_token_is_reused_until_the_server_rejects_it() {
    let server = start_scripted_server([200, 200, 401, 200].map(|status| Response::new(status, "text")));
    let token_server = start_token_server(3600);
    let client = create_oauth_client(&server, &token_server);
    for _ in 0..4 {
        assert_eq!(download(&client).unwrap(), b"text");
    }
    let expected_values =
        ["first", "first", "first", "second", "second"].map(|token| format!("Bearer {token}"));
    assert_eq!(take_header_values(&server, "authorization"), expected_values);
    let token_requests = token_server.take_requests();
    assert_eq!(token_requests.len(), 2);
    assert_eq!(token_requests[0].method, "POST");
    assert_eq!(token_requests[0].get_header("content-type"), "application/x-www-form-urlencoded");
    assert_eq!(
        token_requests[0].body,
        b"grant_type=client_credentials&scope=read+all&client_id=app&client_secret=hunter2"
    );
}

#[test]
fn an_expired_oauth_token_is_renewed_before_it_is_sent() {
    let server = start_scripted_server([Response::new(200, "")]);
    let client = create_oauth_client(&server, &start_token_server(0));
    for _ in 0..2 {
        download(&client).unwrap();
    }
    assert_eq!(take_header_values(&server, "authorization"), ["Bearer first", "Bearer second"]);
}

#[test]
fn an_oauth_token_is_renewed_once_for_each_request() {
    let server = start_scripted_server([Response::new(401, "")]);
    let error = download(&create_oauth_client(&server, &start_token_server(3600))).unwrap_err();
    assert_eq!(error.get_class(), Some(ResponseClass::Unauthorized));
    assert_eq!(take_header_values(&server, "authorization"), ["Bearer first", "Bearer second"]);
}

#[test]
fn threads_whose_token_is_rejected_share_one_renewal() {
    let (server, token_server) = (start_scripted_server([Response::new(200, "")]), start_token_server(3600));
    server.set_fault_handler(|request| {
        (request.get_header("authorization") == "Bearer first").then(|| Response::new(401, ""))
    });
    let client = create_oauth_client(&server, &token_server);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| download(&client).unwrap());
        }
    });
    assert_eq!(token_server.take_requests().len(), 2);
}

#[test]
fn an_oauth_token_does_not_go_to_another_origin_and_is_not_renewed_for_its_401() {
    let (other_server, token_server) =
        (start_scripted_server([Response::new(401, "")]), start_token_server(3600));
    let server = start_scripted_server([build_redirect(302, &other_server.url)]);
    download(&create_oauth_client(&server, &token_server)).unwrap_err();
    assert_eq!(take_header_values(&other_server, "authorization"), ["", ""]);
    assert_eq!(token_server.take_requests().len(), 1);
}

#[test]
fn a_failed_token_request_is_redacted_and_its_redirect_is_not_followed() {
    let server = start_scripted_server([Response::new(200, "")]);
    for response in
        [Response::new(400, json!({"error": SECRET}).to_string()), build_redirect(307, &server.url)]
    {
        let error = download(&create_oauth_client(&server, &start_scripted_server([response]))).unwrap_err();
        assert_matches!(&error, HttpError::Authentication(message) if message.contains("the token endpoint responded"));
        assert_is_redacted(&error);
    }
    assert_eq!(server.take_requests().len(), 0);
}

#[test]
fn a_rejected_token_request_names_its_error_code_and_not_its_description() {
    for (body, expected) in [
        (
            r#"{"error":"invalid_client","error_description":"hunter2","error_codes":[7000222]}"#,
            "(invalid_client, AADSTS7000222); check the client's id",
        ),
        (r#"{"error":"unauthorized_client","error_description":"hunter2"}"#, "delegate the scopes"),
        (r#"{"error":"hunter2"}"#, "no token; check the key"),
    ] {
        let server = start_scripted_server([Response::new(401, body)]);
        let oauth = OAuth::new(&server.url, || Ok(Vec::new())).unwrap();
        let message = download(&create_client(&server).with_authenticator(oauth)).unwrap_err().to_string();
        assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
    }
}
