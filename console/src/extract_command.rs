//! The subcommands of `extract`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use extract::RunOptions;
use extract::group::{self, AddedTrail, Alteration, Begin};
use groups::{GroupName, Home, Program};
use jiff::tz::TimeZone;
use params::{FullRows, Output, Params, Selection, SourceBegin, parse_duration, parse_size};
use trail::model::{Scn, UtcTime, parse_time_zone};
use trail::{Digits, Position, Rba, Result, Seqno, TrailPath};

use crate::group::Group;
use crate::group_options::{Info, ParamfileArgs};
use crate::out::Out;
use crate::redo_command::Inspect;
use crate::service::Service;
use crate::shares::ForgetShares;
use crate::sources::{self, SOURCES};

#[derive(Subcommand)]
pub enum Command {
    /// Mines files into a trail, with no parameter file. Run again, it adds only what is new
    Mine(Box<Mine>),
    /// Runs the group that a parameter file names, and adds it if need be
    #[command(alias = "PARAMFILE")]
    Paramfile {
        #[command(flatten)]
        files: ParamfileArgs,
        /// Stops at the end of what the source has now
        #[arg(long)]
        until_end: bool,
        #[command(flatten)]
        service: Service,
    },
    /// Adds a group. With no position it goes on from what its trail holds
    Add {
        /// The group
        name: GroupName,
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        place: Place,
        /// A trail of its parameter file, for --roll-size and --first-seqno
        #[arg(long, alias = "exttrail", value_name = "PREFIX")]
        trail: Option<String>,
        /// The size at which that trail's files roll
        #[arg(long, value_name = "SIZE", value_parser = parse_size, requires = "trail")]
        roll_size: Option<u64>,
        /// The sequence number of that trail's first file
        #[arg(long, value_name = "N", requires = "trail")]
        first_seqno: Option<Seqno>,
    },
    /// Repositions a stopped group
    Alter {
        /// The group
        name: GroupName,
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        place: Place,
        /// Begins a new trail file at the next start
        #[arg(long, conflicts_with = "forget_shares")]
        etrollover: bool,
        /// Goes back to where the group was before the last alter
        #[arg(long, conflicts_with_all = ["Input", "Place", "etrollover"])]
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
        /// Stops at the end of what the source has now
        #[arg(long)]
        until_end: bool,
        #[command(flatten)]
        service: Service,
    },
    /// Has a group put a reset and a fresh snapshot of a table into its trails, whether or not it runs now
    Reload {
        /// The group, which must capture from a database
        name: GroupName,
        /// As in a TABLE statement, such as APP.ORDERS or 'APP.SALES_*'
        table: String,
    },
    /// Shows a group's state and position
    Info(Info),
    /// Shows a redo log's header and its counts by opcode and object, or single records
    Inspect(Inspect),
    /// Writes the JSON dictionary that redo logs are read with, from the database that a parameter file names
    Dictionary {
        /// An extract's parameter file
        file: PathBuf,
        /// The file to write [default: the JSON file of its TABLEDEFS, or dirdef/NAME.json]
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Checks what a parameter file needs of its database, and prints the SQL that mends each lack
    Doctor {
        /// An extract's parameter file
        file: PathBuf,
        /// Runs that SQL, and checks again
        #[arg(long)]
        apply: bool,
        /// A DBA's login for --apply, from the credential store or REDOTRAIL_LOGIN_<ALIAS> [default: the file's]
        #[arg(long, value_name = "ALIAS", requires = "apply")]
        admin_alias: Option<String>,
        /// Logs in under that alias AS SYSDBA
        #[arg(long, requires = "admin_alias")]
        sysdba: bool,
    },
    /// Removes a stopped group, and its slot and publication in PostgreSQL. Its trails stay
    Delete {
        /// The group
        name: GroupName,
        /// Leaves the slot and the publication on the server
        #[arg(long)]
        keep_slot: bool,
    },
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("output").required(true))]
pub struct Mine {
    /// Exports of V$LOGMNR_CONTENTS (JSON Lines, Avro-JSON or CSV), archived redo logs, or a GoldenGate trail: files, folders or quoted wildcards
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<String>,
    /// The trail's prefix, such as dirdat/or
    #[arg(long, value_name = "PREFIX", group = "output")]
    trail: Option<PathBuf>,
    /// One file that never rolls, in place of a trail
    #[arg(long, group = "output", conflicts_with_all = ["first_seqno", "roll_size", "roll_age", "nine_digits"])]
    file: Option<PathBuf>,
    /// A script of CREATE TABLE statements; may repeat. Without one, columns are learnt and have no types.
    /// Redo logs need the JSON that `extract dictionary` writes, and GoldenGate trails before 12.2 a DEFGEN file
    #[arg(long, value_name = "FILE")]
    tables: Vec<PathBuf>,
    /// The tables to capture, such as 'APP.*'; may repeat [default: all but Oracle's own]
    #[arg(long, value_name = "PATTERN")]
    table: Vec<String>,
    /// The sequence number of a new trail's first file [default: 0]
    #[arg(long, value_name = "N")]
    first_seqno: Option<Seqno>,
    /// The size at which a trail file rolls [default: 500MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    roll_size: Option<u64>,
    /// Also rolls a trail file at this age, such as 1h
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    roll_age: Option<std::time::Duration>,
    /// Names trail files with nine digits instead of six
    #[arg(long)]
    nine_digits: bool,
    /// The zone of the source's clock, such as Europe/Berlin or +05:30 [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = parse_time_zone, allow_hyphen_values = true)]
    source_timezone: Option<TimeZone>,
    /// The database's zone (DBTIMEZONE), in which values WITH LOCAL TIME ZONE are given
    #[arg(long, value_name = "ZONE", value_parser = parse_time_zone, allow_hyphen_values = true)]
    db_timezone: Option<TimeZone>,
    /// The exports leave rows out on purpose, so they may lack whole log sequences and START rows
    #[arg(long)]
    filtered_export: bool,
    /// Reports these losses and goes on: gaps, partial, undo, nologging, times, dropped or dictionary
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    accept_loss: Vec<params::Loss>,
    /// Writes changes that LogMiner gives as UNSUPPORTED to the discard file, and goes on
    #[arg(long, conflicts_with = "full_rows")]
    discard_unsupported: bool,
    /// The order of an export's dates where they do not show it, as in 01/05/2024: dmy, mdy or ymd
    #[arg(long, value_name = "ORDER")]
    date_order: Option<params::DateOrder>,
    /// The first of the hundred years that an export's two-digit years stand for, such as 1950
    #[arg(long, value_name = "YEAR")]
    first_year: Option<params::FirstYear>,
    /// Takes exported values whose format drops the time of day or the seconds, with zeros in their place
    #[arg(long)]
    short_dates: bool,
    /// An export's numbers have a decimal comma
    #[arg(long)]
    decimal_comma: bool,
    /// The memory for open transactions, beyond which they spill to dirtmp [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    cache_size: Option<u64>,
    /// Begins a new or empty trail with the first commit after this SCN
    #[arg(long, value_name = "SCN")]
    after_scn: Option<Scn>,
    /// Completes updates and deletes from a store of the rows seen so far, for logging of keys alone
    #[arg(long)]
    full_rows: bool,
    /// With --full-rows: also fills in LOBs that did not change
    #[arg(long, requires = "full_rows")]
    full_lobs: bool,
    /// Goes on as files grow and new ones arrive, until it is stopped
    #[arg(long)]
    follow: bool,
}

#[derive(Args)]
#[group(multiple = false)]
pub struct Input {
    /// Makes it a pump that reads this trail
    #[arg(long, alias = "exttrailsource", value_name = "PREFIX")]
    source_trail: Option<String>,
    /// Makes it a pump that reads this single file
    #[arg(long, alias = "extfilesource", value_name = "FILE")]
    source_file: Option<String>,
    /// Makes it an initial load
    #[arg(long, alias = "sourceistable")]
    source_is_table: bool,
}

#[derive(Args)]
pub struct Place {
    /// The first commit at or after this time, on this host's clock
    #[arg(long, value_name = "now|TIME", group = "start")]
    begin: Option<String>,
    /// The first commit at or after this SCN
    #[arg(long, aliases = ["at-scn", "at-csn"], value_name = "SCN", group = "start")]
    scn: Option<Scn>,
    /// The first commit after this SCN, such as that of an initial load
    #[arg(long, alias = "after-csn", value_name = "SCN", group = "start")]
    after_scn: Option<Scn>,
    /// For a pump: the sequence number of a file of its source
    #[arg(long, value_name = "N", group = "start")]
    extseqno: Option<Seqno>,
    /// A byte offset in that file
    #[arg(long, value_name = "N", requires = "extseqno")]
    extrba: Option<Rba>,
}

pub fn command_line() -> clap::Command {
    crate::cli::command_line::<Command>("extract", "Mines a database's committed changes into a trail")
}

pub fn execute(command: Command, home: &Home, out: &mut Out) -> Result<()> {
    let reply = match command {
        Command::Mine(mine) => return mine.run(home),
        Command::Inspect(inspect) => return inspect.run(home, out),
        Command::Dictionary { file, output } => oracle_source::live::write_redo_dictionary(
            home,
            &file,
            output.map(|path| home.path(path)).as_deref(),
        )?,
        Command::Paramfile { files, until_end, service } => {
            let options = RunOptions { until_end, report_file: files.report_file()?, first_seqno: None };
            return service.run_paramfile(home, Program::Extract, &files.file, || {
                extract::run_paramfile(home, &files.file, &options, SOURCES)
            });
        }
        Command::Run { name, report_file, until_end, service } => {
            let options = RunOptions { until_end, report_file, first_seqno: None };
            return service
                .run_group(home, Program::Extract, &name, || extract::run(home, &name, &options, SOURCES));
        }
        Command::Add { name, input, place, trail, roll_size, first_seqno } => {
            let trail = trail.map(|prefix| AddedTrail { prefix, is_remote: false, roll_size, first_seqno });
            trail.iter().try_for_each(|trail| trail.check(home))?;
            let added = group::add(
                home,
                &name,
                input.source().unwrap_or_default(),
                place.begin()?.unwrap_or_default(),
            )?;
            trail.map(|trail| group::add_trail(home, &name, trail)).transpose()?;
            added
        }
        Command::Alter { name, undo: true, .. } => group::undo_alter(home, &name)?,
        Command::Alter { name, shares, .. } if shares.forget_shares => {
            shares.execute(home, &Group { program: Program::Extract, name })?
        }
        Command::Alter { name, input, place, etrollover, .. } => group::alter(
            home,
            &name,
            Alteration { source: input.source(), begin: place.begin()?, rollover: etrollover },
        )?,
        Command::Info(info) => match info.detail() {
            Some(detail) => group::info(home, &info.name, detail)?,
            None => group::info_json(home, &info.name)?.to_string(),
        },
        Command::Doctor { file, apply, admin_alias, sysdba } => {
            let admin =
                admin_alias.map(|alias| params::Login::Alias { alias, domain: None, is_sysdba: sysdba });
            let diagnosis = sources::doctor(home, &file, apply, admin.as_ref())?;
            out.line(&diagnosis.report)?;
            return diagnosis.verdict();
        }
        Command::Reload { name, table } => sources::reload(home, &name, &table)?,
        Command::Delete { name, keep_slot } => sources::delete(home, &name, keep_slot)?,
    };
    out.line(reply)
}

impl Mine {
    fn run(self, home: &Home) -> Result<()> {
        let series = self.trail.map(|prefix| TrailPath::Series(home.path(prefix)));
        let trail =
            series.or(self.file.map(|file| TrailPath::Single(home.path(file)))).expect("clap requires one");
        let mut selection = Selection::from_patterns(&self.table)?;
        if self.full_rows {
            selection =
                selection.with_full_rows(FullRows { keeps_lobs: self.full_lobs, ..FullRows::default() });
        }
        self.inputs.iter().try_for_each(|input| trail::disk::refuse_url(input))?;
        let mut params = Params::default();
        params.digits = if self.nine_digits { Digits::Nine } else { Digits::Six };
        params.source.begin = self.after_scn.map(|scn| SourceBegin::Scn(Scn(scn.0.saturating_add(1))));
        params.source.discards_unsupported = self.discard_unsupported;
        let settings = &mut params.extract;
        (settings.database_zone, settings.is_filtered, settings.accepted_losses) =
            (self.db_timezone, self.filtered_export, self.accept_loss);
        settings.outputs.push(Output::local(trail, self.roll_size, selection));
        (settings.source_files, settings.table_defs) = (self.inputs, self.tables);
        (settings.source_zone, settings.roll_age, settings.cache_size) =
            (self.source_timezone, self.roll_age, self.cache_size);
        let Self { date_order, first_year, short_dates, decimal_comma, .. } = self;
        settings.spelling = params::Spelling { date_order, first_year, short_dates, decimal_comma };
        extract::mine(
            home,
            &params,
            &RunOptions { until_end: !self.follow, report_file: None, first_seqno: self.first_seqno },
            SOURCES,
        )
    }
}

impl Input {
    fn source(self) -> Option<group::Input> {
        self.source_trail
            .map(group::Input::Trail)
            .or(self.source_file.map(group::Input::File))
            .or(self.source_is_table.then_some(group::Input::Table))
    }
}

impl Place {
    fn begin(self) -> Result<Option<Begin>> {
        let by_time = self.begin.map(|text| match text.eq_ignore_ascii_case("now") {
            true => Ok(Begin::Now(UtcTime::now())),
            false => UtcTime::parse(&text, &TimeZone::system()).map(Begin::Time),
        });
        let scn = self.scn.or(self.after_scn.map(|scn| Scn(scn.0.saturating_add(1))));
        let position = self.extseqno.map(|seqno| Position { seqno, rba: self.extrba.unwrap_or_default() });
        Ok(by_time.transpose()?.or(scn.map(Begin::Scn)).or(position.map(Begin::Position)))
    }
}
