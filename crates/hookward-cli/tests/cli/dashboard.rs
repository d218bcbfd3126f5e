use std::{
    io::{BufRead, BufReader},
    process::{Child, Stdio},
};

use crate::support::Shell;

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn start(shell: &Shell, flags: &str) -> (Running, String) {
    let mut command = shell.command(&format!("dashboard --database inbox.db --port 0{flags}"));
    let mut child = Running(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let url = BufReader::new(child.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (child, url)
}

#[test]
fn serves_on_loopback_to_whoever_has_the_link() {
    let shell = Shell::without_secret();
    shell.run("dashboard --database inbox.db").complains(2, "no SQLite file");
    shell.run("inbox migrate --database inbox.db").exits(0);
    let ((_first, url), (_second, read_only)) = (start(&shell, ""), start(&shell, " --read-only"));
    let agent =
        ureq::Agent::config_builder().proxy(None).http_status_as_error(false).max_redirects(0);
    let agent = agent.build().new_agent();
    let status = |url: String| agent.get(url).call().unwrap().status().as_u16();
    let pause = |url| {
        let post = agent.post(format!("{url}?do=pause&endpoint=renders"));
        post.header("sec-fetch-site", "same-origin").send_empty().unwrap().status().as_u16()
    };

    let split = |url: &str| {
        url.trim_end_matches('/').rsplit_once('/').map(|(a, b)| (a.to_owned(), b.to_owned()))
    };
    let ((origin, token), (_, other_token)) = (split(&url).unwrap(), split(&read_only).unwrap());
    assert!(origin.starts_with("http://127.0.0.1:") && token.len() == 32, "{url}");
    for path in ["", "?view=style", &token[1..], &other_token] {
        assert_eq!(status(format!("{origin}/{path}")), 401, "{path}");
    }
    assert_eq!([status(url.clone()), status(read_only.clone())], [200, 200]);
    assert_eq!([pause(format!("{origin}/")), pause(read_only)], [401, 403]);
    assert!(!shell.run("inbox stats --database inbox.db").out.contains("paused"));
    assert_eq!(pause(url), 303);
    shell.run("inbox stats --database inbox.db").says("renders is paused");
}
