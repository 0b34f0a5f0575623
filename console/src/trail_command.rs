//! The subcommands of `trail`.

use clap::Subcommand;
use groups::Home;
use trail::Result;

use crate::out::Out;
use crate::{
    checkprm, demo, dump, help_files, init, keygen, manager, purge, shell, shipping, skip_damage, verify,
};

#[derive(Subcommand)]
pub enum Command {
    /// Runs the whole job on a made-up shop, in a new folder
    Demo(demo::Options),
    /// Lays out a home, with commented parameter files for a source and a target
    Init(init::Options),
    /// Prints a trail's changes, or finds some
    Dump(Box<dump::Options>),
    /// Checks each checksum of a trail, and names the first damage
    Verify(verify::Options),
    /// Gives up what damage has made unreadable, and lists the transactions that are lost
    SkipDamage(skip_damage::Options),
    /// Checks parameter and property files, and says what a migration must change
    Checkprm(checkprm::Options),
    /// Adds a random key to ENCKEYS, for ENCRYPTTRAIL or @HASH
    Keygen(keygen::Options),
    /// Mirrors a trail to a receiver, as it grows
    Ship(shipping::ShipOptions),
    /// Takes in the trails that other hosts ship
    Receive(shipping::ReceiveOptions),
    /// Makes a shared secret, or certificates, for shipping
    Credentials(shipping::CredentialOptions),
    /// Removes the files that every reader and sender has passed
    Purge(purge::Options),
    /// Takes GGSCI's commands, at a prompt or from a script
    Shell(shell::Options),
    /// Receives trails, restarts groups, purges, and serves the status page, as dirprm/mgr.prm says
    Manager {
        /// Waits while another manager runs in this home, and takes over when that dies
        #[arg(long)]
        standby: bool,
    },
    /// Prints the three programs' completions for a shell
    Completions(help_files::CompletionOptions),
    /// Writes the three programs' man pages
    Manpages(help_files::ManOptions),
}

pub fn command_line() -> clap::Command {
    crate::cli::command_line::<Command>(
        "trail",
        "Inspects, ships and purges trails, and runs the shell and the manager",
    )
}

pub fn execute(command: Command, home: &Home, out: &mut Out) -> Result<()> {
    match command {
        Command::Dump(options) => dump::execute(&options, home, out),
        Command::Verify(options) => verify::execute(&options, home, out),
        Command::SkipDamage(options) => skip_damage::execute(&options, home, out),
        Command::Checkprm(options) => checkprm::execute(&options, home, out),
        Command::Keygen(options) => keygen::execute(&options, out),
        Command::Ship(options) => shipping::ship(&options, home, out),
        Command::Receive(options) => shipping::receive(&options, home, out),
        Command::Credentials(options) => shipping::credentials(&options, home, out),
        Command::Purge(options) => purge::execute(&options, home, out),
        Command::Shell(options) => shell::execute(&options, home, out),
        Command::Demo(options) => demo::execute(&options, home, out),
        Command::Init(options) => init::execute(&options, home, out),
        Command::Completions(options) => help_files::completions(&options, out),
        Command::Manpages(options) => help_files::man_pages(&options, home, out),
        Command::Manager { standby: false } => manager::execute(home, out),
        Command::Manager { standby: true } => {
            groups::stand_by(home, &groups::GroupName::manager(), || manager::execute(home, out))
        }
    }
}
