//! Groups as services: standbys, health from end to end, containers, and hosts with a network between them.

mod containers;
mod failover;
mod settings;
mod two_hosts;

use std::process::Command;

use testkit::{Running, Sandbox, wait_for, wait_until};

use crate::sites::{http, port_in};

/// A process with its own status page.
struct Served {
    process: Running,
    port: u16,
}

impl Served {
    fn start(home: &Sandbox, line: &str) -> Self {
        Self::of(home.spawn(&format!("{line} --status-page 0")))
    }

    fn of(mut process: Running) -> Self {
        let port = wait_for("the status page", || {
            assert!(!process.has_ended(), "{}", process.stderr());
            port_in(&process.stderr(), "status page at http://127.0.0.1:")
        });
        Self { process, port }
    }

    fn get(&self, path: &str) -> (u16, String) {
        http(self.port, &format!("GET {path} HTTP/1.0\r\nHost: localhost"))
    }

    /// Until `/health` has this status and says this.
    #[track_caller]
    fn await_health(&self, status: u16, phrase: &str) {
        wait_until(&format!("/health to say `{phrase}`"), || {
            let (found, text) = self.get("/health");
            found == status && text.contains(phrase)
        });
    }
}

#[track_caller]
fn signal(process: u32, name: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {process}")]).status().unwrap().success());
}

/// Whether this user may make namespaces. If not, the test must return.
fn has_namespaces() -> bool {
    let may =
        Command::new("unshare").args(["-rmnpf", "true"]).output().is_ok_and(|output| output.status.success());
    if !may {
        testkit::say_skipped("the right to make user namespaces");
    }
    may
}
