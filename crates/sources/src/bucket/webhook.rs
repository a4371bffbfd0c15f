use percent_encoding::percent_decode_str;
use serde_json::Value;
use truesync_core::ChangeHint;

use crate::{
    BucketUrl,
    redact::redact_url,
    webhook::{WebhookProtocol, build_hint},
};

pub(super) const PROTOCOL: WebhookProtocol =
    WebhookProtocol::new("s3", |request| parse_notification(request.from, &request.body));

/// Parses an S3 event notification, either bare or wrapped in an SNS message.
fn parse_notification(source_url: &str, body: &Value) -> Vec<ChangeHint> {
    if body["Type"] == "SubscriptionConfirmation" {
        log_subscription_request(source_url, body);
        return Vec::new();
    }
    let wrapped_body = body["Message"].as_str().and_then(|message| serde_json::from_str(message).ok());
    let records = wrapped_body.as_ref().unwrap_or(body)["Records"].as_array();
    match (BucketUrl::parse(source_url), records) {
        (Ok(url), Some(records)) => records.iter().filter_map(|record| parse_record(&url, record)).collect(),
        _ => vec![build_hint(None, false)],
    }
}

/// `SubscribeURL` is not requested, because the sender chooses it, and not logged, because it contains a token.
fn log_subscription_request(source_url: &str, body: &Value) {
    let is_arn =
        |text: &&str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b":-_.".contains(&byte));
    let topic = body["TopicArn"].as_str().filter(is_arn).unwrap_or("an unknown topic");
    let source_url = redact_url(source_url);
    // The server's own log has this target, and is on by default.
    tracing::warn!(
        target: "truesync_server",
        "{source_url}: the SNS subscription to {topic:.300} is not confirmed, so it delivers nothing; subscribe a relay that posts each notification to this hook"
    );
}

fn parse_record(url: &BucketUrl, record: &Value) -> Option<ChangeHint> {
    let encoded_key = record["s3"]["object"]["key"].as_str()?.replace('+', " ");
    let key = percent_decode_str(&encoded_key).decode_utf8().ok()?;
    let id = url.to_external_id(record["s3"]["bucket"]["name"].as_str()?, &key)?;
    let is_deleted = record["eventName"].as_str().is_some_and(|name| name.contains("ObjectRemoved"));
    Some(build_hint(Some(id), is_deleted))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_are_form_decoded_and_filtered_by_prefix() {
        let parse_ids = |body| -> Vec<_> {
            parse_notification("s3://b/docs", &body).into_iter().map(|hint| hint.external_id).collect()
        };
        let record = |bucket, key| json!({"s3": {"bucket": {"name": bucket}, "object": {"key": key}}});
        let records = [record("b", "docs/a+b%2B%2520.md"), record("b", "docs-old/x"), record("c", "docs/x")];
        let event = json!({"Records": records});
        for body in [json!({"Message": event.to_string()}), event] {
            assert_eq!(parse_ids(body), [Some("a b+%20.md".to_owned())]);
        }
        assert_eq!(parse_ids(json!({"Event": "s3:TestEvent"})), [None]);
    }
}
