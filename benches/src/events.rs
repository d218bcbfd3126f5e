//! The types that a handler reads. Hookward and its peers read the same fields of the data.
//! Through `OrUnknown`, only the type is read from the envelope.
#![expect(dead_code, reason = "the events are parsed as a handler would need them, and dropped")]

use std::collections::HashMap;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// A whole body, read in one pass.
pub trait Whole: DeserializeOwned + Send + 'static {
    /// The same events as an enum, for `OrUnknown`.
    type Enum: DeserializeOwned + Send + 'static;

    /// The id, if no header has it.
    fn into_id(self) -> Option<String> {
        None
    }
}

#[derive(Deserialize)]
pub struct Doquill {
    id: String,
    r#type: DoquillType,
    created_at: jiff::Timestamp,
    data: EitherRender,
}

#[derive(Deserialize)]
enum DoquillType {
    #[serde(rename = "render.succeeded")]
    Succeeded,
    #[serde(rename = "render.failed")]
    Failed,
}

#[derive(Deserialize)]
struct EitherRender {
    job_id: String,
    file_id: Option<String>,
    template_id: String,
    template_version: u64,
    filename: Option<String>,
    content_type: Option<String>,
    size: Option<u64>,
    tags: Option<Vec<String>>,
    error: Option<String>,
}

#[derive(Deserialize)]
pub enum DoquillEnum {
    #[serde(rename = "render.succeeded")]
    Succeeded(Render),
    #[serde(rename = "render.failed")]
    Failed { job_id: String, template_id: String, template_version: u64, error: String },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Render {
    job_id: String,
    file_id: String,
    template_id: String,
    template_version: u64,
    filename: String,
    content_type: String,
    size: u64,
    tags: Vec<String>,
}

impl Whole for Doquill {
    type Enum = DoquillEnum;
}

#[derive(Deserialize)]
pub struct GitHub {
    action: Option<String>,
    repository: Option<Repository>,
    sender: Option<Account>,
}

#[derive(Deserialize)]
struct Repository {
    id: u64,
    full_name: String,
}

#[derive(Deserialize)]
struct Account {
    id: u64,
    login: String,
}

/// Lists every type in GitHub's examples, so that each body is parsed.
#[derive(Deserialize)]
pub enum GitHubEnum {
    #[serde(rename = "push")]
    Push(GitHub),
    #[serde(
        alias = "branch_protection_rule",
        alias = "check_run",
        alias = "check_suite",
        alias = "code_scanning_alert",
        alias = "commit_comment",
        alias = "create",
        alias = "delete",
        alias = "dependabot_alert",
        alias = "deploy_key",
        alias = "deployment",
        alias = "deployment_review",
        alias = "deployment_status",
        alias = "discussion",
        alias = "discussion_comment",
        alias = "fork",
        alias = "github_app_authorization",
        alias = "gollum",
        alias = "installation",
        alias = "installation_repositories",
        alias = "issue_comment",
        alias = "issues",
        alias = "label",
        alias = "marketplace_purchase",
        alias = "member",
        alias = "membership",
        alias = "merge_group",
        alias = "meta",
        alias = "milestone",
        alias = "organization",
        alias = "org_block",
        alias = "package",
        alias = "page_build",
        alias = "ping",
        alias = "project",
        alias = "project_card",
        alias = "project_column",
        alias = "projects_v2_item",
        alias = "public",
        alias = "pull_request",
        alias = "pull_request_review",
        alias = "pull_request_review_comment",
        alias = "pull_request_review_thread",
        alias = "release",
        alias = "repository_dispatch",
        alias = "repository",
        alias = "repository_import",
        alias = "repository_vulnerability_alert",
        alias = "security_advisory",
        alias = "sponsorship",
        alias = "star",
        alias = "status",
        alias = "team",
        alias = "team_add",
        alias = "watch",
        alias = "workflow_dispatch",
        alias = "workflow_job",
        alias = "workflow_run"
    )]
    Other(GitHub),
}

impl Whole for GitHub {
    type Enum = GitHubEnum;
}

#[derive(Deserialize)]
pub struct Stripe {
    id: String,
    r#type: String,
    data: StripeData,
}

#[derive(Deserialize)]
pub struct StripeData {
    object: StripeObject,
}

#[derive(Deserialize)]
struct StripeObject {
    id: String,
    customer: Option<String>,
    currency: Option<String>,
    status: Option<String>,
    metadata: Option<HashMap<String, String>>,
}

#[derive(Deserialize)]
pub enum StripeEnum {
    #[serde(rename = "payment_intent.succeeded")]
    PaymentSucceeded(StripeData),
    #[serde(rename = "charge.succeeded")]
    ChargeSucceeded(StripeData),
    #[serde(rename = "invoice.paid")]
    InvoicePaid(StripeData),
    #[serde(rename = "customer.subscription.updated")]
    SubscriptionUpdated(StripeData),
    #[serde(rename = "checkout.session.completed")]
    CheckoutCompleted(StripeData),
}

impl Whole for Stripe {
    type Enum = StripeEnum;

    fn into_id(self) -> Option<String> {
        Some(std::hint::black_box(self).id)
    }
}
