//! Test events in each provider's shape, so that a typed handler accepts them. Ids are always new.

use clap::ValueEnum;
use hookward::testing::{Draft, Sender, doquill};
use jiff::Timestamp;
use serde_json::json;

use crate::provider::Name;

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
pub(crate) fn event(provider: Name, sender: &Sender) -> Draft<'_> {
    let (id, now) = (format!("{:032x}", fastrand::u128(..)), Timestamp::now());
    let (number, time, seconds) = (fastrand::u64(1..1 << 53), format!("{now:.3}"), now.as_second());
    let body = match provider {
        Name::Doquill => return sender.request(doquill::render_succeeded()),
        Name::Twilio => {
            return sender.request(format!(
                "AccountSid=AC{id}&ApiVersion=2010-04-01&From=%2B15005550006&MessageSid=SM{id}\
                 &MessageStatus=delivered&To=%2B15005550009"
            ));
        }
        // Davi's envelope is unpublished, but for its `timestamp`.
        Name::Davi => json!({ "id": id, "event": "test", "timestamp": time, "data": {} }),
        Name::Standard | Name::Svix => {
            json!({ "type": "contact.created", "timestamp": time, "data": { "id": id } })
        }
        Name::Openai => json!({
            "id": format!("evt_{id}"), "object": "event", "type": "response.completed",
            "created_at": seconds, "data": { "id": format!("resp_{id}") },
        }),
        Name::Polar => json!({
            "type": "customer.created", "timestamp": time,
            "data": {
                "id": id, "created_at": time, "modified_at": null, "deleted_at": null,
                "email": "test@example.com", "email_verified": false, "name": "Test",
                "external_id": null, "billing_address": null, "tax_id": null, "metadata": {},
                "organization_id": id, "avatar_url": "https://example.com/avatar.png",
            },
        }),
        Name::Stripe => json!({
            "id": format!("evt_{id}"), "object": "event", "type": "customer.created",
            "api_version": "2024-06-20", "created": seconds, "livemode": false,
            "pending_webhooks": 1, "request": { "id": null, "idempotency_key": null },
            "data": { "object": {
                "id": format!("cus_{id}"), "object": "customer", "created": seconds,
                "email": "test@example.com", "livemode": false, "metadata": {},
            } },
        }),
        Name::Github => json!({
            "zen": "This is a test.", "hook_id": number,
            "hook": { "id": number, "type": "Repository", "name": "web", "active": true, "events": ["push"] },
            "repository": { "id": number, "name": "test", "full_name": "example/test" },
            "sender": { "id": number, "login": "example" },
        }),
        Name::Shopify => json!({
            "id": number, "admin_graphql_api_id": format!("gid://shopify/Product/{number}"),
            "title": "Test", "handle": "test", "status": "draft", "vendor": "Example",
            "created_at": time, "updated_at": time, "variants": [], "options": [], "images": [],
        }),
        Name::Slack => json!({
            "type": "event_callback", "event_id": format!("Ev{id}"), "event_time": seconds,
            "team_id": "T0000000000", "api_app_id": "A0000000000",
            "event": {
                "type": "app_mention", "user": "U0000000000", "channel": "C0000000000",
                "text": "Test", "ts": format!("{seconds}.000100"), "event_ts": format!("{seconds}.000100"),
            },
        }),
        Name::Paddle => json!({
            "event_id": format!("evt_{id}"), "event_type": "customer.created", "occurred_at": time,
            "notification_id": format!("ntf_{id}"),
            "data": {
                "id": format!("ctm_{id}"), "name": "Test", "email": "test@example.com",
                "locale": "en", "status": "active", "marketing_consent": false,
                "custom_data": null, "import_meta": null, "created_at": time, "updated_at": time,
            },
        }),
        Name::Linear => json!({
            "action": "create", "type": "Issue", "createdAt": time, "organizationId": id,
            "webhookId": id, "webhookTimestamp": now.as_millisecond(),
            "data": { "id": id, "title": "Test", "number": 1, "createdAt": time, "updatedAt": time },
        }),
        Name::DiscordInteractions => json!({
            "id": number.to_string(), "application_id": "1", "type": 2, "token": id, "version": 1,
            "data": { "id": "1", "name": "test", "type": 1 },
            "user": { "id": "1", "username": "test", "discriminator": "0" },
        }),
        Name::DiscordEvents => json!({
            "version": 1, "application_id": "1", "type": 1,
            "event": {
                "type": "APPLICATION_AUTHORIZED", "timestamp": time,
                "data": { "scopes": ["identify"], "user": { "id": number.to_string(), "username": "test" } },
            },
        }),
    };
    let draft = sender.request(body.to_string());
    match provider {
        Name::Github => draft.event_type("ping"),
        Name::Shopify => draft
            .event_type("products/create")
            .header("x-shopify-shop-domain", "example.myshopify.com")
            .header("x-shopify-api-version", "2025-01"),
        _ => draft,
    }
}

/// An event of a type that the provider may add one day.
pub(crate) fn unknown_event(provider: Name, sender: &Sender) -> Draft<'_> {
    const TYPE: &str = "hookward.unknown";
    match provider {
        Name::Doquill => sender.request(doquill::envelope(TYPE, r#"{"note":"a new type"}"#)),
        // Its types are numbers, which `event_type` would write as text.
        Name::DiscordInteractions => {
            let id = fastrand::u64(..).to_string();
            let body =
                json!({ "id": id, "application_id": "1", "type": 99, "token": id, "version": 1 });
            sender.request(body.to_string())
        }
        _ => event(provider, sender).event_type(TYPE),
    }
}
