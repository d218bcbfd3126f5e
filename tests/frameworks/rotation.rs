use std::sync::{Arc, Mutex};

use hookward::{Provider, Receiver, Tenant, testing::Sender};
use hookward_tests::pair;

use crate::stack::Stack;

crate::on_every_stack!(
    during_a_rotation_only_a_mismatch_gets_503,
    the_manuals_steps_for_davi_lose_nothing,
);

async fn during_a_rotation_only_a_mismatch_gets_503(stack: Stack) {
    for (under_way, mismatch) in [(true, 503), (false, 401)] {
        let (old, builder) = pair(Provider::davi());
        let server = stack.serve(builder.rotating(under_way), &[]).await;
        let new = Sender::random(Provider::davi()).request("{}").sign();
        let mut unsigned = new.clone();
        unsigned.headers.clear();
        for path in ["/hook", "/inbox"] {
            assert_eq!(server.client.status(path, &new).await, mismatch);
            assert_eq!(server.client.status(path, &unsigned).await, 401);
            assert_eq!(server.client.status(path, &old.request("{}").sign()).await, 200);
        }
        assert_eq!(server.handler.finished(), 1);
    }
}

async fn the_manuals_steps_for_davi_lose_nothing(stack: Stack) {
    let [old, new] = [(); 2].map(|()| Sender::random(Provider::davi()));
    let current = Arc::new(Mutex::new(Tenant::sole([])));
    let builder = Receiver::builder(Provider::davi()).secret_lookup({
        let current = current.clone();
        move |_| std::future::ready(Ok(Some(current.lock().unwrap().clone())))
    });
    let server = stack.serve(builder, &[]).await;

    let mut waiting = Vec::new();
    for (tenant, sender) in [
        (Tenant::sole([old.secret()]).rotating(true), &old),
        (Tenant::sole([old.secret()]).rotating(true), &new),
        (Tenant::sole([new.secret(), old.secret()]), &new),
        (Tenant::sole([new.secret()]), &new),
    ] {
        *current.lock().unwrap() = tenant;
        waiting.push(sender.request("{}").sign());
        for signed in std::mem::take(&mut waiting) {
            // Davi tries again after a 5xx, and never after a 401.
            if server.client.status("/hook", &signed).await >= 500 {
                waiting.push(signed);
            }
        }
    }
    assert_eq!(server.handler.finished(), 4);
    assert_eq!(server.client.status("/hook", &old.request("{}").sign()).await, 401);
}
