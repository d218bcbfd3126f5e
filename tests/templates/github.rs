//! A receiver of GitHub's large bodies, as a process.

use std::process::Command;

use hookward::{Provider, Secret, testing::Sender};
use hookward_tests::programs::{Template, binary};

pub const PATH: &str = "/webhooks/github";
pub const BODY_LIMIT: usize = 25 << 20;
const SECRET: &str = "9c1f4e7ab2d8306f5e9a47c0b3d1862f7a5e0c94";

pub fn sender() -> Sender {
    Sender::new(Provider::github(), Secret::new(SECRET)).unwrap()
}

pub async fn start(framework: &str) -> Template {
    let mut command = Command::new(binary("github-receiver"));
    command.arg(framework);
    Template::start_with(command, &[("GITHUB_WEBHOOK_SECRET", SECRET)]).await
}
