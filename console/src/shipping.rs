//! `trail ship`, `trail receive` and `trail credentials`

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use groups::{Folder, Home, Program, RunSpec};
use params::{Params, RemoteHost};
use ship::{
    Credentials, DEFAULT_CREDENTIALS, Ending, Receiver, ReceiverOptions, RemoteName, Role, Shipment,
    TrailFolder,
};
use trail::{Error, Result, Seqno, TrailPath};

use crate::out::Out;
use crate::trail_files::{WHOLE, file_range};

pub const MAX_CONNECTIONS: usize = 64;
pub const IDLE_LIMIT: Duration = Duration::from_secs(60);
const UNNAMED: RunSpec<'_> = RunSpec { program: Program::Manager, name: None, report_file: None };

#[derive(Args)]
pub struct ShipOptions {
    /// A trail's prefix, such as dirdat/or, or an initial load's file
    trail: PathBuf,
    /// The receiver or manager, as HOST:PORT
    #[arg(long, value_name = "ADDR")]
    to: RemoteHost,
    /// The copy's name inside the receiver's folder [default: the trail's own]
    #[arg(long = "as", value_name = "NAME")]
    name: Option<String>,
    /// Stops once the receiver has all that the trail holds now
    #[arg(long)]
    until_end: bool,
    /// Compresses the bytes on their way
    #[arg(long)]
    compress: bool,
    /// A file from `trail credentials` [default: dircrd/shipping.key, if it exists]
    #[arg(long, value_name = "FILE")]
    credentials: Option<PathBuf>,
    /// Begins a new copy with this file [default: the oldest]
    #[arg(long, value_name = "N")]
    first_seqno: Option<Seqno>,
    /// Ships nothing, and no longer keeps files from purging for this receiver
    #[arg(long, conflicts_with_all = ["until_end", "compress", "credentials", "first_seqno"])]
    forget: bool,
}

#[derive(Args)]
pub struct ReceiveOptions {
    /// Any address but loopback needs credentials. Port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7809")]
    listen: RemoteHost,
    /// The one folder that senders may write in
    #[arg(long, value_name = "DIR", default_value = Folder::Trails.name())]
    dir: PathBuf,
    /// A file from `trail credentials` [default: dircrd/shipping.key, if it exists]
    #[arg(long, value_name = "FILE")]
    credentials: Option<PathBuf>,
    /// The most senders at once
    #[arg(long, value_name = "N", default_value_t = MAX_CONNECTIONS, value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
    max_connections: usize,
    /// Drops a sender that is silent for so long [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = parse_idle_limit)]
    idle_timeout: Option<Duration>,
}

#[derive(Args)]
pub struct CredentialOptions {
    /// Makes certificates in place of a secret, for a receiver that senders reach by this name or address (may be repeated)
    #[arg(long = "receiver", value_name = "HOST")]
    hosts: Vec<String>,
    /// Makes a certificate for a sender of this name (may be repeated) [default: sender]
    #[arg(long = "sender", value_name = "NAME", requires = "hosts")]
    senders: Vec<String>,
    /// The secret's file, or the certificates' folder [default: dircrd/shipping.key, or dircrd]
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
}

fn parse_idle_limit(text: &str) -> Result<Duration> {
    let limit = Some(params::parse_duration(text)?).filter(|limit| *limit >= Duration::from_secs(1));
    limit.ok_or_else(|| Error::usage("it must be at least 1s"))
}

pub fn ship(options: &ShipOptions, home: &Home, out: &mut Out) -> Result<()> {
    let range = file_range(&home.path(&options.trail))?;
    let trail = range.trail;
    if range.files != WHOLE {
        return Err(Error::usage(format!("{} is one file of the trail {trail}", options.trail.display()))
            .hint(format!(
                "Ship {trail}, with --first-seqno {} to leave out the files before.",
                range.files.start()
            )));
    }
    if matches!(trail, TrailPath::Single(_)) && options.first_seqno.is_some() {
        return Err(Error::usage(format!("{trail} is a single file, so --first-seqno does not apply")));
    }
    let own_name = || trail.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
    let shipment = Shipment {
        name: RemoteName::InFolder(options.name.clone().unwrap_or_else(own_name)),
        trail,
        to: options.to.clone(),
        credentials: Credentials::find(home, options.credentials.as_deref())?,
        compress: options.compress,
        first: options.first_seqno,
        only: None,
        role: Role::Main,
    };
    let (trail, destination) = (&shipment.trail, shipment.destination());
    let hold = shipment.hold(None).file(home);
    if options.forget {
        if !hold.path().exists() {
            return Err(Error::usage(format!("{trail} is not held for {destination}"))
                .hint(format!("`trail purge {trail} --dry-run` names who holds it.")));
        }
        hold.remove()?;
        return out.line(format!("{trail} is no longer held for {destination}"));
    }
    let ending = Ending::default();
    if options.until_end {
        ending.when_drained();
    }
    let is_new = !hold.path().exists();
    let shipped = groups::run(home, UNNAMED, |run| shipment.run(run, &ending));
    // A mistyped address must not hold the trail for ever.
    if shipped.is_err() && is_new && hold.load()?.is_some_and(|hold| hold.acknowledged.is_none()) {
        hold.remove()?;
    }
    out.line(match shipped? {
        Some(end) => format!("{destination} has {trail} up to {end}"),
        None => format!("nothing of {trail} has reached {destination}"),
    })
}

pub fn receive(options: &ReceiveOptions, home: &Home, out: &mut Out) -> Result<()> {
    let globals = Params::parse(&home.path(""), Path::new("mgr.prm"), "", params::Program::Manager)?;
    globals.findings.check()?;
    let options = ReceiverOptions {
        listen: options.listen.to_string(),
        credentials: Credentials::find(home, options.credentials.as_deref())?,
        folder: TrailFolder::open(home, &home.path(&options.dir))?,
        access_rules: Vec::new(),
        max_connections: options.max_connections,
        idle_limit: options.idle_timeout.unwrap_or(IDLE_LIMIT),
        digits: globals.digits,
    };
    groups::run(home, UNNAMED, |run| {
        let receiver = Receiver::bind(options, run)?;
        out.line(receiver.description())?;
        ship::runtime()?.block_on(receiver.serve())
    })
}

pub fn credentials(options: &CredentialOptions, home: &Home, out: &mut Out) -> Result<()> {
    let default = home.path(DEFAULT_CREDENTIALS);
    if options.hosts.is_empty() {
        let file = options.out.as_ref().unwrap_or(&default);
        ship::issue_secret(file)?;
        return out.line(format!(
            "Wrote the shared secret {}.\nCopy it to {DEFAULT_CREDENTIALS} in the home of each sender and receiver, with mode 600.",
            file.display()
        ));
    }
    let folder = options.out.as_deref().unwrap_or(trail::disk::folder_of(&default));
    let senders = if options.senders.is_empty() { &["sender".to_owned()][..] } else { &options.senders };
    for file in ship::issue_certificates(folder, &options.hosts, senders)? {
        out.line(format!("Wrote {}.", file.display()))?;
    }
    out.line(format!("Move each to {DEFAULT_CREDENTIALS} in the home of its host, with mode 600."))
}
