//! The events of object stores.

use serde_json::json;
use truesync_testkit::{mock_provider::MockProvider, mock_server::Response};

use super::server::{SECRET, Server};
use crate::harness::{Sandbox, wait_until};

/// Starts a server for an Azure container whose listing is empty, and in which every other request finds a blob.
fn start_bucket_server(sandbox: &Sandbox, webhook_kind: &str) -> (Server, MockProvider<()>) {
    let container = MockProvider::new((), |_, request| match request.get_query_parameter("comp") {
        "list" => Response::new(200, "<EnumerationResults><Blobs></Blobs></EnumerationResults>"),
        _ => Response::new(200, "text")
            .with_header("ETag", "1")
            .with_header("Last-Modified", "Thu, 01 Jan 2026 00:00:00 GMT"),
    });
    let config = format!(
        "[sources.docs]\nfrom = 'az://box/docs'\nbase_url = '{}'\nanonymous = true\n\
        options_env = {{ account_name = 'TRUESYNC_DB' }}\nwebhook = {{ kind = '{webhook_kind}', secret_env = 'HOOK' }}",
        container.url
    );
    (Server::start(sandbox, &config), container)
}

#[test]
fn an_azure_blob_event_fetches_its_blob() {
    let sandbox = Sandbox::new();
    let (server, _container) = start_bucket_server(&sandbox, "cloudevents");
    let subject = "/blobServices/default/containers/box/blobs/docs/a b.md";
    let event = json!({"specversion": "1.0", "type": "Microsoft.Storage.BlobCreated", "subject": subject, "data": {}});
    let headers = format!(
        "Authorization: Bearer {SECRET}\r\nContent-Type: application/cloudevents+json; charset=utf-8\r\n"
    );
    assert_eq!(server.post("/hooks/docs", &headers, &event.to_string()), 202);
    wait_until(|| server.count_runs("docs") > 1);
    assert_eq!(sandbox.list_ids(), ["a b.md"]);
}

#[test]
fn an_sns_subscription_is_logged_without_its_token_and_is_not_confirmed() {
    let sandbox = Sandbox::new();
    let (server, container) = start_bucket_server(&sandbox, "s3");
    let topic = "arn:aws:sns:us-east-1:123456789012:uploads";
    let url = format!("{}/confirm?Token=CANARY", container.url);
    let message = json!({"Type": "SubscriptionConfirmation", "TopicArn": topic, "Token": "CANARY", "SubscribeURL": url});
    assert_eq!(
        server.post("/hooks/docs", &format!("Authorization: Bearer {SECRET}\r\n"), &message.to_string()),
        202
    );
    let log = server.read_log();
    assert!(log.contains(topic) && !log.contains("CANARY"), "{log}");
    assert!(container.take_requests().iter().all(|request| request.path != "/confirm"));
}
