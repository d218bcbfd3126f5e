//! Test events in each provider's shape, so that a typed handler accepts them. Ids are always new.

use clap::ValueEnum;
use hookward::testing::{Draft, Sender, doquill};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::provider::SelectedProvider;

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum DoquillSample {
    #[value(name = "render.succeeded")]
    RenderSucceeded,
    #[value(name = "render.failed")]
    RenderFailed,
    #[value(name = "webhook.ping", alias = "ping")]
    Ping,
}

impl DoquillSample {
    pub(crate) fn body(self) -> String {
        match self {
            Self::RenderSucceeded => doquill::render_succeeded(),
            Self::RenderFailed => doquill::render_failed(),
            Self::Ping => doquill::ping(),
        }
    }
}

/// An event of one of the provider's common types.
pub(crate) fn event<'a>(provider: &SelectedProvider, sender: &'a Sender) -> Draft<'a> {
    let (id, now) = (format!("{:032x}", fastrand::u128(..)), Timestamp::now());
    let (number, time, seconds) = (fastrand::u64(1..1 << 53), format!("{now:.3}"), now.as_second());
    let body = match provider.built_in_name().unwrap_or_default() {
        "doquill" => return sender.request(doquill::render_succeeded()),
        "twilio" => {
            return sender.request(format!(
                "AccountSid=AC{id}&ApiVersion=2010-04-01&From=%2B15005550006&MessageSid=SM{id}\
                 &MessageStatus=delivered&To=%2B15005550009"
            ));
        }
        // Davi's envelope is unpublished, except for its `timestamp` field.
        "davi" => json!({ "id": id, "event": "test", "timestamp": time, "data": {} }),
        "standard" | "svix" => {
            json!({ "type": "contact.created", "timestamp": time, "data": { "id": id } })
        }
        "openai" => json!({
            "id": format!("evt_{id}"), "object": "event", "type": "response.completed",
            "created_at": seconds, "data": { "id": format!("resp_{id}") },
        }),
        "polar" => json!({
            "type": "customer.created", "timestamp": time,
            "data": {
                "id": id, "created_at": time, "modified_at": null, "deleted_at": null,
                "email": "test@example.com", "email_verified": false, "name": "Test",
                "external_id": null, "billing_address": null, "tax_id": null, "metadata": {},
                "organization_id": id, "avatar_url": "https://example.com/avatar.png",
            },
        }),
        "stripe" => json!({
            "id": format!("evt_{id}"), "object": "event", "type": "customer.created",
            "api_version": "2024-06-20", "created": seconds, "livemode": false,
            "pending_webhooks": 1, "request": { "id": null, "idempotency_key": null },
            "data": { "object": {
                "id": format!("cus_{id}"), "object": "customer", "created": seconds,
                "email": "test@example.com", "livemode": false, "metadata": {},
            } },
        }),
        "github" => json!({
            "zen": "This is a test.", "hook_id": number,
            "hook": { "id": number, "type": "Repository", "name": "web", "active": true, "events": ["push"] },
            "repository": { "id": number, "name": "test", "full_name": "example/test" },
            "sender": { "id": number, "login": "example" },
        }),
        "shopify" => json!({
            "id": number, "admin_graphql_api_id": format!("gid://shopify/Product/{number}"),
            "title": "Test", "handle": "test", "status": "draft", "vendor": "Example",
            "created_at": time, "updated_at": time, "variants": [], "options": [], "images": [],
        }),
        "slack" => json!({
            "type": "event_callback", "event_id": format!("Ev{id}"), "event_time": seconds,
            "team_id": "T0000000000", "api_app_id": "A0000000000",
            "event": {
                "type": "app_mention", "user": "U0000000000", "channel": "C0000000000",
                "text": "Test", "ts": format!("{seconds}.000100"), "event_ts": format!("{seconds}.000100"),
            },
        }),
        "paddle" => json!({
            "event_id": format!("evt_{id}"), "event_type": "customer.created", "occurred_at": time,
            "notification_id": format!("ntf_{id}"),
            "data": {
                "id": format!("ctm_{id}"), "name": "Test", "email": "test@example.com",
                "locale": "en", "status": "active", "marketing_consent": false,
                "custom_data": null, "import_meta": null, "created_at": time, "updated_at": time,
            },
        }),
        "linear" => json!({
            "action": "create", "type": "Issue", "createdAt": time, "organizationId": id,
            "webhookId": id, "webhookTimestamp": now.as_millisecond(),
            "data": { "id": id, "title": "Test", "number": 1, "createdAt": time, "updatedAt": time },
        }),
        "discord-interactions" => json!({
            "id": number.to_string(), "application_id": "1", "type": 2, "token": id, "version": 1,
            "data": { "id": "1", "name": "test", "type": 1 },
            "user": { "id": "1", "username": "test", "discriminator": "0" },
        }),
        "discord-events" => json!({
            "version": 1, "application_id": "1", "type": 1,
            "event": {
                "type": "APPLICATION_AUTHORIZED", "timestamp": time,
                "data": { "scopes": ["identify"], "user": { "id": number.to_string(), "username": "test" } },
            },
        }),
        "clerk" => json!({
            "object": "event", "type": "user.created", "timestamp": now.as_millisecond(),
            "instance_id": "ins_test", "data": { "id": format!("user_{id}"), "object": "user" },
        }),
        "resend" => json!({
            "type": "email.delivered", "created_at": time,
            "data": { "email_id": id, "to": ["test@example.com"], "subject": "Test" },
        }),
        "supabase" => {
            json!({ "user_id": id, "claims": { "sub": id }, "authentication_method": "password" })
        }
        "gitlab" | "gitlab-token" => json!({
            "object_kind": "push", "event_name": "push", "ref": "refs/heads/main", "commits": [],
            "project": { "id": number, "path_with_namespace": "example/test" },
        }),
        "bitbucket" => {
            json!({ "repository": { "full_name": "example/test" }, "push": { "changes": [] } })
        }
        "gitea" => json!({
            "ref": "refs/heads/main", "commits": [], "repository": { "id": number, "full_name": "example/test" },
        }),
        "meta" => json!({
            "object": "page",
            "entry": [{ "id": "1", "time": seconds, "changes": [{ "field": "feed", "value": { "post_id": id } }] }],
        }),
        "dropbox" => {
            json!({ "list_folder": { "accounts": [format!("dbid:{id}")] }, "delta": { "users": [number] } })
        }
        "lemon-squeezy" => json!({
            "meta": { "event_name": "order_created", "test_mode": true },
            "data": { "type": "orders", "id": number.to_string(), "attributes": { "created_at": time } },
        }),
        "razorpay" => json!({
            "entity": "event", "event": "payment.captured", "contains": ["payment"], "created_at": seconds,
            "payload": { "payment": { "entity": { "id": format!("pay_{id}"), "amount": 100 } } },
        }),
        "woocommerce" => {
            json!({ "id": number, "status": "pending", "total": "1.00", "line_items": [] })
        }
        "sentry" => json!({
            "action": "created", "installation": { "uuid": id },
            "data": { "issue": { "id": number.to_string(), "title": "Test" } },
        }),
        "pagerduty" => json!({ "event": {
            "id": id, "event_type": "incident.triggered", "resource_type": "incident",
            "occurred_at": time, "data": { "id": "PTEST00", "type": "incident", "title": "Test" },
        } }),
        "notion" => json!({
            "id": id, "type": "page.created", "timestamp": time, "workspace_id": id,
            "attempt_number": 1, "entity": { "id": id, "type": "page" }, "data": {},
        }),
        "quickbooks" => json!([{
            "specversion": "1.0", "id": id, "type": "qbo.customer.created.v1", "time": time,
            "intuitentityid": "1", "intuitaccountid": "1", "data": {},
        }]),
        "docusign" => {
            json!({ "event": "envelope-sent", "generatedDateTime": time, "data": { "envelopeId": id } })
        }
        "vercel" => json!({
            "id": id, "type": "deployment.created", "createdAt": now.as_millisecond(),
            "payload": { "deployment": { "id": format!("dpl_{id}") } },
        }),
        "intercom" => json!({
            "type": "notification_event", "id": format!("notif_{id}"), "topic": "contact.user.created",
            "created_at": seconds, "data": { "item": { "type": "contact", "id": id } },
        }),
        "zoom" => json!({
            "event": "meeting.started", "event_ts": now.as_millisecond(),
            "payload": { "account_id": "test", "object": { "uuid": id, "topic": "Test" } },
        }),
        "twitch" => json!({
            "subscription": { "id": id, "type": "stream.online", "version": "1", "status": "enabled" },
            "event": { "broadcaster_user_id": "1", "type": "live", "started_at": time },
        }),
        "workos" => json!({
            "id": format!("event_{id}"), "event": "user.created", "created_at": time,
            "data": { "object": "user", "id": format!("user_{id}") },
        }),
        "zendesk" => json!({
            "id": id, "type": "zen:event-type:user.created", "time": time, "detail": { "id": number.to_string() },
        }),
        "square" => json!({
            "merchant_id": "TEST", "event_id": id, "type": "customer.created", "created_at": time,
            "data": { "type": "customer", "id": id, "object": {} },
        }),
        "hubspot" => json!([{
            "eventId": number, "portalId": 1, "subscriptionId": 1, "occurredAt": now.as_millisecond(),
            "subscriptionType": "contact.creation", "attemptNumber": 0, "objectId": number,
        }]),
        "telegram" => json!({
            "update_id": number >> 22,
            "message": { "message_id": 1, "date": seconds, "chat": { "id": 1, "type": "private" }, "text": "Test" },
        }),
        "postmark" => json!({
            "RecordType": "Delivery", "MessageID": id, "Recipient": "test@example.com", "DeliveredAt": time,
        }),
        "mailgun" => json!({
            "signature": { "timestamp": seconds.to_string(), "token": id },
            "event-data": { "id": id, "event": "delivered", "timestamp": seconds, "recipient": "test@example.com" },
        }),
        "adyen" => json!({ "live": "false", "notificationItems": [{ "NotificationRequestItem": {
            "pspReference": number.to_string(), "eventCode": "AUTHORISATION", "success": "true",
            "merchantAccountCode": "Test", "merchantReference": id, "eventDate": time,
            "amount": { "value": 100, "currency": "EUR" },
        } }] }),
        "sendgrid" => json!([{
            "sg_event_id": id, "event": "delivered", "timestamp": seconds, "email": "test@example.com",
        }]),
        "paypal" => json!({
            "id": format!("WH-{id}"), "event_type": "PAYMENT.CAPTURE.COMPLETED", "create_time": time,
            "resource_type": "capture", "resource": { "id": id, "status": "COMPLETED" },
        }),
        "sns" => {
            json!({ "Type": "Notification", "MessageId": id, "Message": "Test", "Timestamp": time })
        }
        "google-pubsub" => json!({
            "subscription": "projects/test/subscriptions/test",
            "message": { "messageId": number.to_string(), "publishTime": time, "data": "VGVzdA==" },
        }),
        // A provider from a file: all that is known is where its id and type go.
        _ => return sender.request(empty_event(provider)).id(&id).event_type("test"),
    };
    let draft = sender.request(body.to_string());
    match provider.built_in_name().unwrap_or_default() {
        "github" => draft.event_type("ping"),
        "shopify" => draft
            .event_type("products/create")
            .header("x-shopify-shop-domain", "example.myshopify.com")
            .header("x-shopify-api-version", "2025-01"),
        "bitbucket" => draft.event_type("repo:push"),
        "gitea" => draft.event_type("push"),
        "woocommerce" => draft.event_type("order.created"),
        "sentry" => draft.header("sentry-hook-resource", "issue"),
        _ => draft,
    }
}

/// `{}`, inside the provider's batch if it has one.
fn empty_event(provider: &SelectedProvider) -> String {
    let steps = provider.description.batch.iter().flat_map(|path| path.rsplit('.'));
    let wrap = |inner: Value, step: &str| {
        if step == "*" { json!([inner]) } else { json!({ step: inner }) }
    };
    steps.fold(json!({}), wrap).to_string()
}

/// An event of an unknown type, like one that the provider might add later.
pub(crate) fn unknown_event<'a>(provider: &SelectedProvider, sender: &'a Sender) -> Draft<'a> {
    const TYPE: &str = "hookward.unknown";
    match provider.built_in_name().unwrap_or_default() {
        "doquill" => sender.request(doquill::envelope(TYPE, r#"{"note":"a new type"}"#)),
        // Its types are numbers, which `event_type` would write as text.
        "discord-interactions" => {
            let id = fastrand::u64(..).to_string();
            let body =
                json!({ "id": id, "application_id": "1", "type": 99, "token": id, "version": 1 });
            sender.request(body.to_string())
        }
        "sentry" => sender
            .request(r#"{"action":"unknown","data":{}}"#)
            .header("sentry-hook-resource", "hookward"),
        "telegram" => {
            sender.request(json!({ "update_id": fastrand::u32(..1 << 31), TYPE: {} }).to_string())
        }
        _ => event(provider, sender).event_type(TYPE),
    }
}
