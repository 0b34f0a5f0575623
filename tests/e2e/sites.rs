//! What the tests of shipping, the shell and the manager share.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::ops::Range;

use testkit::{Output, Running, Sandbox, TestTrail, insert, json_lines, table, wait_for};
use trail::{TrailPath, WriterOptions};

pub fn small_files(home: &Sandbox, prefix: &str, roll_size: u64) -> TestTrail {
    TestTrail::with(
        TrailPath::Series(home.path(prefix)),
        WriterOptions { roll_size, ..WriterOptions::default() },
    )
}

/// One transaction that inserts these IDs into `APP.T`.
pub fn commit_rows(trail: &mut TestTrail, ids: Range<u32>) {
    let table = table("APP.T(ID NUMBER(10) KEY, NOTE VARCHAR2(200))");
    trail.commit(&ids.map(|id| insert(&table, &format!("{id}|{}", "note ".repeat(20)))).collect::<Vec<_>>());
}

/// The names and bytes of a folder's trail files.
pub fn files(home: &Sandbox, folder: &str) -> Vec<(String, Vec<u8>)> {
    let read = |name: String| fs::read(home.path(folder).join(&name)).ok().map(|bytes| (name, bytes));
    home.list(folder).into_iter().filter_map(read).collect()
}

pub fn ids(records: &[serde_json::Value]) -> Vec<u32> {
    let id = |record: &serde_json::Value| record["after"]["ID"].to_string().trim_matches('"').parse().ok();
    records.iter().map(|record| id(record).unwrap_or_else(|| panic!("no ID in {record}"))).collect()
}

/// The port that follows `after` in a program's output.
pub fn port_in(text: &str, after: &str) -> Option<u16> {
    let rest = text.split_once(after)?.1;
    rest[..rest.find(|c: char| !c.is_ascii_digit())?].parse().ok()
}

/// `trail receive` on a free port.
pub fn receiver(home: &Sandbox, options: &str) -> (Running, u16) {
    let mut running = home.spawn(&format!("trail receive --listen 127.0.0.1:0 {options}"));
    let port = wait_for("the receiver", || {
        assert!(!running.has_ended(), "{}", running.stderr());
        port_in(&running.stdout(), "listening on 127.0.0.1:")
    });
    (running, port)
}

pub fn share_a_secret(one: &Sandbox, other: &Sandbox) {
    one.ok("trail credentials");
    fs::create_dir_all(other.path("dircrd")).expect("a test folder");
    fs::copy(one.path("dircrd/shipping.key"), other.path("dircrd/shipping.key")).expect("copying the secret");
}

/// A home whose background groups end with the test, however it ends.
#[derive(Default)]
pub struct Site(pub Sandbox);

impl std::ops::Deref for Site {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.shell("stop mgr\nkill *");
    }
}

impl Site {
    /// Pipes the commands into `trail shell`.
    pub fn shell(&self, commands: impl AsRef<[u8]>) -> Output {
        self.write("dirtmp/commands", commands);
        let mut command = self.command("trail shell");
        command.stdin(fs::File::open(self.path("dirtmp/commands")).expect("a test file"));
        Running::start(command).wait()
    }

    /// What commands that must succeed print.
    #[track_caller]
    pub fn ggsci(&self, commands: &str) -> String {
        self.shell(commands).expect(0).stdout
    }

    /// Repeats the command until it prints `phrase`.
    #[track_caller]
    pub fn await_reply(&self, command: &str, phrase: &str) -> String {
        wait_for(&format!("`{command}` to say `{phrase}`"), || {
            Some(self.shell(command).stdout).filter(|reply| reply.contains(phrase))
        })
    }

    /// The parameters of a replicat that writes JSON lines to the folder `out/NAME`.
    pub fn file_replicat(&self, name: &str, map: &str) {
        let target = format!("TARGETDB LIBFILE libggjava.so SET property=dirprm/{name}.props");
        self.write(&format!("dirprm/{name}.prm"), format!("REPLICAT {name}\n{target}\nMAP {map};\n"));
        let settings =
            ["type=filewriter", "format=json", "mode=op", &format!("pathMappingTemplate=out/{name}")];
        let settings = settings.map(|setting| format!("gg.handler.files.{setting}\n")).concat();
        self.write(&format!("dirprm/{name}.props"), format!("gg.handlerlist=files\n{settings}"));
    }

    /// The records in that replicat's finished files.
    pub fn delivered(&self, name: &str) -> Vec<serde_json::Value> {
        let files = files(self, &format!("out/{name}"));
        files.iter().flat_map(|(_, bytes)| json_lines(&String::from_utf8_lossy(bytes))).collect()
    }

    /// `trail manager` on free ports, with these further parameters.
    pub fn manager(&self, parameters: &str) -> Manager {
        self.write("dirprm/mgr.prm", format!("PORT 0\nSTATUSPAGE 0\n{parameters}\n"));
        let mut process = self.spawn("trail manager");
        let page = wait_for("the manager", || {
            assert!(!process.has_ended(), "{}", process.stderr());
            port_in(&process.stdout(), "http://127.0.0.1:")
        });
        let port = port_in(&process.stdout(), "listening on 127.0.0.1:").expect("it is printed first");
        Manager { process, port, page }
    }
}

pub struct Manager {
    pub process: Running,
    pub port: u16,
    pub page: u16,
}

impl Manager {
    /// The status code and the body.
    pub fn get(&self, path: &str) -> (u16, String) {
        self.request(&format!("GET {path} HTTP/1.0\r\nHost: localhost"))
    }

    pub fn request(&self, head: &str) -> (u16, String) {
        http(self.page, head)
    }
}

/// The status code and the body.
pub fn http(port: u16, head: &str) -> (u16, String) {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).expect("the status page");
    let mut answer = String::new();
    write!(stream, "{head}\r\n\r\n").and_then(|()| stream.read_to_string(&mut answer)).expect("an answer");
    (
        answer[9..12].parse().expect("a status code"),
        answer.split_once("\r\n\r\n").expect("a body").1.to_owned(),
    )
}

#[track_caller]
pub fn assert_has(text: &str, phrases: &[&str]) {
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "`{phrase}` is not in:\n{text}"));
}
