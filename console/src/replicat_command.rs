//! The subcommands of `replicat`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use groups::{GroupName, Home, Program};
use jiff::tz::TimeZone;
use replicat::{Alteration, From, RunOptions};
use trail::model::{Scn, UtcTime};
use trail::{Error, Position, Rba, Result, Seqno, TrailPath};

use crate::database_command;
use crate::group::Group;
use crate::group_options::{Info, ParamfileArgs};
use crate::out::Out;
use crate::service::Service;
use crate::shares::ForgetShares;

#[derive(Subcommand)]
pub enum Command {
    /// Runs a parameter file: a SPECIALRUN, or the group that it names
    #[command(alias = "PARAMFILE")]
    Paramfile {
        #[command(flatten)]
        files: ParamfileArgs,
        #[command(flatten)]
        start: Start,
        #[command(flatten)]
        service: Service,
    },
    /// Adds a group. With no position it starts at the first file that exists
    #[command(mut_group("Input", |group| group.required(true)))]
    Add {
        /// The group
        name: GroupName,
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        place: Place,
        #[command(flatten)]
        overrides: Overrides,
    },
    /// Repositions a stopped group, and says what that skips or repeats
    #[command(mut_arg("forget_shares", |arg| arg.conflicts_with("Overrides")))]
    Alter {
        /// The group
        name: GroupName,
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        place: Place,
        #[command(flatten)]
        overrides: Overrides,
        /// Goes back to where the group was before the last alter
        #[arg(long, conflicts_with_all = ["Input", "Place", "Overrides"])]
        undo: bool,
        #[command(flatten)]
        shares: ForgetShares,
    },
    /// Runs a group in the foreground, with dirprm/NAME.prm
    Run {
        /// The group
        name: GroupName,
        /// In place of dirrpt/NAME.rpt
        #[arg(long, value_name = "FILE")]
        report_file: Option<PathBuf>,
        #[command(flatten)]
        start: Start,
        #[command(flatten)]
        service: Service,
    },
    /// Shows a group's state and position
    Info(Info),
    /// Removes a stopped group's checkpoint
    Delete {
        /// The group
        name: GroupName,
    },
    /// Checks a mirror against what the trail implies at the group's checkpoint
    Compare(crate::compare::CompareOptions),
    /// Manages the subscribers of a group's change tables
    #[command(subcommand)]
    Subscription(database_command::SubscriptionCommand),
}

#[derive(Args)]
#[group(multiple = false)]
pub struct Input {
    /// The trail's prefix, such as dirdat/or
    #[arg(long, alias = "exttrail", value_name = "PREFIX")]
    trail: Option<PathBuf>,
    /// A single file, such as an initial load
    #[arg(long, alias = "extfile")]
    file: Option<PathBuf>,
}

#[derive(Args)]
pub struct Place {
    /// The sequence number of a trail file
    #[arg(long, value_name = "N", group = "start")]
    extseqno: Option<Seqno>,
    /// A byte offset in that file, or in the one that the group is reading
    #[arg(long, value_name = "N", conflicts_with_all = ["begin", "pos", "at_scn", "after_scn"])]
    extrba: Option<Rba>,
    /// The first commit at or after this time, on this host's clock
    #[arg(long, value_name = "now|TIME", group = "start")]
    begin: Option<String>,
    /// The record with this `pos`
    #[arg(long, group = "start")]
    pos: Option<Position>,
    /// The first commit at or after this SCN
    #[arg(long, alias = "at-csn", value_name = "SCN", group = "start")]
    at_scn: Option<Scn>,
    /// The first commit after this SCN, such as that of an initial load
    #[arg(long, alias = "after-csn", value_name = "SCN", group = "start")]
    after_scn: Option<Scn>,
}

#[derive(Args)]
pub struct Overrides {
    /// Starts even if changes are missing between a target's last one and the start (ACCEPTGAP)
    #[arg(long)]
    accept_gap: bool,
    /// Takes the targets of another site's group of this name (TAKEOVER)
    #[arg(long)]
    take_over: bool,
}

#[derive(Args)]
pub struct Start {
    /// Stops at the end of what is there now, with everything delivered and output files finished
    #[arg(long)]
    until_end: bool,
    /// After an alter, delivers again what was delivered before (NOFILTERDUPTRANSACTIONS)
    #[arg(long)]
    no_filter_duplicates: bool,
    /// Passes over commits before this SCN (ATCSN)
    #[arg(long, alias = "at-csn", value_name = "SCN", group = "skip")]
    at_scn: Option<Scn>,
    /// Passes over commits up to and at this SCN (AFTERCSN)
    #[arg(long, alias = "after-csn", value_name = "SCN", group = "skip")]
    after_scn: Option<Scn>,
    /// Discards the transaction at which the group abended, or else the next one (SKIPTRANSACTION)
    #[arg(long, group = "skip", conflicts_with = "standby")]
    skip_transaction: bool,
}

pub fn command_line() -> clap::Command {
    crate::cli::command_line::<Command>(
        "replicat",
        "Delivers a trail's changes to Kafka, files, HDFS and databases",
    )
}

pub fn execute(command: Command, home: &Home, out: &mut Out) -> Result<()> {
    let reply = match command {
        Command::Paramfile { files, start, service } => {
            let options = start.options(files.report_file()?);
            return service.run_paramfile(home, Program::Replicat, &files.file, || {
                replicat::run_paramfile(home, &files.file, &options)
            });
        }
        Command::Run { name, report_file, start, service } => {
            let options = start.options(report_file);
            return service
                .run_group(home, Program::Replicat, &name, || replicat::run(home, &name, &options));
        }
        Command::Add { name, input, place, overrides } => {
            let trail = input.trail(home).ok_or_else(|| Error::usage("give --trail or --file"))?;
            replicat::add(home, &name, trail, place.from()?.unwrap_or(From::First), overrides.given())?
        }
        Command::Alter { name, undo: true, .. } => replicat::undo_alter(home, &name)?,
        Command::Alter { name, shares, .. } if shares.forget_shares => {
            shares.execute(home, &Group { program: Program::Replicat, name })?
        }
        Command::Alter { name, input, place, overrides, .. } => replicat::alter(
            home,
            &name,
            Alteration { trail: input.trail(home), from: place.from()?, overrides: overrides.given() },
        )?,
        Command::Info(info) => match info.detail() {
            Some(detail) => replicat::info(home, &info.name, detail)?,
            None => replicat::info_json(home, &info.name)?.to_string(),
        },
        Command::Compare(options) => return crate::compare::compare(&options, home, out),
        Command::Subscription(command) => return database_command::subscription(&command, home, out),
        Command::Delete { name } => replicat::delete(home, &name)?,
    };
    out.line(reply)
}

impl Input {
    fn trail(self, home: &Home) -> Option<TrailPath> {
        let series = self.trail.map(|prefix| TrailPath::Series(home.path(prefix)));
        series.or(self.file.map(|file| TrailPath::Single(home.path(file))))
    }
}

impl Overrides {
    fn given(self) -> replicat::Overrides {
        replicat::Overrides { accepts_gap: self.accept_gap, takes_over: self.take_over }
    }
}

impl Place {
    fn from(self) -> Result<Option<From>> {
        let begin = self.begin.map(|text| match text.eq_ignore_ascii_case("now") {
            true => Ok(From::Now),
            false => UtcTime::parse(&text, &TimeZone::system()).map(From::Time),
        });
        let in_file = self.extseqno.map(|seqno| Position { seqno, rba: self.extrba.unwrap_or_default() });
        let position = in_file.or(self.pos).map(From::Position).or(self.extrba.map(From::Rba));
        let scn = self.at_scn.map(From::AtScn).or(self.after_scn.map(From::AfterScn));
        Ok(position.or(scn).or(begin.transpose()?))
    }
}

impl Start {
    fn options(self, report_file: Option<PathBuf>) -> RunOptions {
        let Self { until_end, no_filter_duplicates, at_scn, after_scn, skip_transaction } = self;
        RunOptions { until_end, report_file, at_scn, after_scn, skip_transaction, no_filter_duplicates }
    }
}
