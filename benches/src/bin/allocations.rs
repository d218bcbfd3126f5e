//! A binary of its own, because counting allocations would slow the timed runs.

use hookward_bench::{
    inputs::{SIZES, Shape, body, signed},
    stacks::Contender,
    table,
};

fn main() {
    table(
        "Allocations added to a bare handler",
        "Framework | Body | Hookward | standardwebhooks | webhook-verify",
    );
    let system = actix_web::rt::System::new();
    for framework in ["axum", "actix-web"] {
        let drivers =
            Contender::all().map(|contender| system.block_on(contender.driver(framework)));
        for (name, size) in &SIZES[..2] {
            let requests = signed(&body(Shape::Compact, *size), 1000);
            let [bare, ours, standard, generic, _] = drivers.each_ref().map(|drive| {
                let sending = drive(requests.clone(), false);
                allocation_counter::measure(|| _ = system.block_on(sending)).count_total as f64
                    / 1000.0
            });
            println!(
                "| {framework} | {name} | {:.0} | {:.0} | {:.0} |",
                ours - bare,
                standard - bare,
                generic - bare
            );
        }
    }
}
