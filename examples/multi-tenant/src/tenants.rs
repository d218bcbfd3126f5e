//! Each tenant's secrets come from a table, so adding or rotating one needs no deploy.

use hookward_axum::{BoxError, Provider, Receiver, ReceiverBuilder, Secret, Tenant};
use sqlx::PgPool;

/// For a route like `/webhooks/{tenant}/doquill`.
pub fn receiver(provider: Provider, pool: PgPool) -> ReceiverBuilder {
    let name = provider.name().to_owned();
    Receiver::builder(provider).secret_lookup(move |head| {
        let tenant = head.path().rsplit('/').nth(1).unwrap_or_default().to_owned();
        find(pool.clone(), tenant, name.clone())
    })
}

async fn find(pool: PgPool, tenant: String, provider: String) -> Result<Option<Tenant>, BoxError> {
    let query = sqlx::query_scalar(
        "SELECT secret FROM webhook_secrets WHERE tenant = $1 AND provider = $2",
    );
    let secrets: Vec<String> = query.bind(&tenant).bind(provider).fetch_all(&pool).await?;
    Ok((!secrets.is_empty()).then(|| Tenant::new(tenant, secrets.into_iter().map(Secret::new))))
}
