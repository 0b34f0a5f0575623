//! Shipping between two network namespaces, over a link that drops packets and is cut.

use std::fs;
use std::process::Command;

use testkit::{Running, Sandbox, repository, wait_until};

use super::has_namespaces;
use crate::file_targets::output_of;
use crate::sites::{commit_rows, files, share_a_secret, small_files};

/// A process that keeps a network namespace alive.
struct Host(Running);

impl Host {
    fn start(mut unshare: Command) -> Self {
        unshare.args(["sleep", "infinity"]);
        let host = Self(Running::start(unshare));
        let name = format!("/proc/{}/comm", host.0.id());
        wait_until("a namespace", || fs::read_to_string(&name).unwrap() == "sleep\n");
        host
    }

    fn command(&self) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--user", "--net", "--preserve-credentials", "--target", &self.0.id().to_string()]);
        command
    }

    #[track_caller]
    fn shell(&self, script: &str) -> String {
        output_of(self.command().args(["sh", "-ec", &format!("PATH=$PATH:/usr/sbin:/sbin; {script}")]))
    }

    fn spawn(&self, home: &Sandbox, line: &str) -> Running {
        let (own, mut command) = (home.command(line), self.command());
        command.arg(own.get_program()).args(own.get_args()).current_dir(home.path(""));
        Running::start(command)
    }
}

#[test]
fn a_trail_crosses_packet_loss_and_a_partition_whole() {
    if !has_namespaces() {
        return;
    }
    output_of(Command::new(repository().join("tests/support/prerequisites")).arg("ip:iproute2"));
    let mut unshare = Command::new("unshare");
    unshare.arg("-rn");
    let near = Host::start(unshare);
    let mut unshare = near.command();
    unshare.args(["unshare", "-n"]);
    let far = Host::start(unshare);
    let up = |address: u8| format!("ip address add 10.9.0.{address}/24 dev wire; ip link set wire up");
    near.shell(&format!("ip link add name wire type veth peer name wire netns {}; {}", far.0.id(), up(1)));
    far.shell(&up(2));
    // A queue of a few packets drops the rest of each burst.
    near.shell("tc qdisc add dev wire root tbf rate 20mbit burst 5k limit 5k");

    let (source, target) = (Sandbox::default(), Sandbox::default());
    share_a_secret(&source, &target);
    target.write("dirprm/mgr.prm", "PORT 7809\nLISTEN 10.9.0.2\nSTATUSPAGE OFF\nIDLETIMEOUT 6s\n");
    source.write(
        "dirprm/pmp.prm",
        "EXTRACT pmp\nRMTHOST 10.9.0.2, MGRPORT 7809\nRMTTRAIL dirdat/or\nPASSTHRU\n",
    );
    let mut trail = small_files(&source, "dirdat/or", 200_000);
    commit_rows(&mut trail, 0..20_000);
    source.ok("extract add pmp --source-trail dirdat/or");
    let (manager, _pump) = (far.spawn(&target, "trail manager"), near.spawn(&source, "extract run pmp"));
    let is_whole = || target.path("dirdat").exists() && files(&source, "dirdat") == files(&target, "dirdat");
    wait_until("the trail to arrive", is_whole);

    // Packets vanish, and neither end is told.
    far.shell("ip address del 10.9.0.2/24 dev wire");
    commit_rows(&mut trail, 20_000..40_000);
    wait_until("the receiver to give the connection up", || manager.stderr().contains("silent"));
    assert!(!is_whole());
    far.shell(&up(2));
    wait_until("the trail to catch up", is_whole);
    let statistics = near.shell("tc -s qdisc show dev wire");
    assert!(statistics.contains("(dropped ") && !statistics.contains("(dropped 0,"), "{statistics}");
    assert_eq!(target.ok("trail dump dirdat/or --count --json").stdout.matches("\"total\":40000").count(), 1);
}
