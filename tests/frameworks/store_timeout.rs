use std::time::Duration;

use hookward::Provider;
use hookward_tests::pair;

use crate::stack::Stack;

crate::on_every_stack!(the_store_timeout_bounds_the_wait_for_a_commit);

async fn the_store_timeout_bounds_the_wait_for_a_commit(stack: Stack) {
    let (sender, builder) = pair(Provider::doquill());
    let server = stack.serve(builder.store_timeout(Duration::from_millis(100)), &[]).await;
    let lock = server.store.pool().begin_with("BEGIN IMMEDIATE").await.unwrap();
    let release = async {
        tokio::time::sleep(Duration::from_secs(2)).await;
        lock.rollback().await.unwrap();
    };
    let signed = sender.request("{}").sign();
    assert_eq!(tokio::join!(server.client.status("/inbox", &signed), release).0, 503);
}
