//! `replicat compare` and `replicat subscription`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use groups::text::{plural, printable, shortened};
use groups::{Folder, GroupName, Home, Program};
use handlers::Host;
use handlers::database::{Comparison, Difference, Request, Subscription, Subscriptions, TableVerdict};
use mapping::Mapper;
use params::{Params, Properties};
use trail::{Error, Event, Header, Position, Reader, Record, Result, Start, TrailId, TrailPath, disk};

use crate::out::Out;
use crate::trail_files::file_range;

const SHOWN_VALUE_CHARS: usize = 80;

#[derive(Args)]
pub struct Group {
    /// The replicat that writes to the database
    #[arg(value_name = "REPLICAT")]
    group: GroupName,
    /// Which handler, if the group has several of this type
    #[arg(long, value_name = "NAME")]
    handler: Option<String>,
}

impl Group {
    fn load(&self, home: &Home) -> Result<(Params, Properties, Host)> {
        let params = home.parameters_of(Program::Replicat, &self.group)?;
        params.check()?;
        let path =
            params.replicat.properties.as_deref().ok_or_else(|| Error::usage("the group has no target"))?;
        let host = Host { group: Some(self.group.to_string()), home: home.path(""), ..Host::default() };
        let properties = Properties::read(path)?;
        handlers::build(&properties, &host).1.check()?;
        Ok((params, properties, host))
    }
}

#[derive(Args)]
pub struct CompareOptions {
    #[command(flatten)]
    target: Group,
    /// A file or trail that filled the tables before this group's trail began
    #[arg(long, value_name = "FILE")]
    initial_load: Vec<PathBuf>,
    /// How many differences to list. All are counted
    #[arg(long, value_name = "N", default_value_t = 100)]
    limit: u64,
}

pub fn compare(options: &CompareOptions, home: &Home, out: &mut Out) -> Result<()> {
    let Group { group, handler } = &options.target;
    let trail = replicat::load(home, group)?.trail();
    let trail =
        trail.ok_or_else(|| Error::usage(format!("{group} is a SPECIALRUN, which has no checkpoint")))?;
    let (params, properties, host) = options.target.load(home)?;
    let mut comparison =
        Comparison::open(&properties, &host, handler.as_deref(), &home.folder(Folder::Temporary)?)?;
    let (id, end) = (comparison.position().at.trail, comparison.position().at.next);

    let allows_plain = params.allows_plain_changes();
    let mut mapper = Mapper::new(params.replicat.selection, group.as_str());
    mapper.read_from(&trail);
    for load in &options.initial_load {
        replay(&file_range(&home.path(load))?.trail, None, allows_plain, &mut mapper, &mut comparison)?;
    }
    let oldest = trail.list(&*disk::os())?.into_iter().next();
    let header = oldest.map(|(_, path)| Header::of_file(&*disk::os(), &path)).transpose()?.flatten();
    replay(&trail, Some((id, end)), allows_plain, &mut mapper, &mut comparison)?;

    let (from_the_start, mut listed) = (header.is_some_and(|header| header.is_first()), 0);
    let verdicts = comparison.finish(from_the_start, &mut |table, difference| {
        listed += 1;
        if listed > options.limit {
            Ok(())
        } else {
            out.line(printable(&format!("{table} {}", describe(difference))))
        }
    })?;
    verdicts.iter().try_for_each(|verdict| out.line(summary(verdict)))?;
    if listed > 0 {
        return Err(Error::data(format!(
            "the target differs from the trail in {}, at {end}",
            plural(listed, "row")
        ))
        .hint("Mend those rows. If the tables were filled from another file, name it with --initial-load."));
    }
    if !from_the_start && verdicts.is_empty() || verdicts.iter().any(|verdict| verdict.is_partial) {
        return Err(Error::data(format!(
            "the trail {trail} does not reach back far enough to check every row"
        ))
        .hint(
            "Restore its oldest files, or name the file that first filled the tables with --initial-load.",
        ));
    }
    out.line(format!("The target matches the trail at {end}."))
}

/// With `end`, the trail must have that identity and reach that position.
fn replay(
    trail: &TrailPath,
    end: Option<(TrailId, Position)>,
    allows_plain: bool,
    mapper: &mut Mapper,
    comparison: &mut Comparison,
) -> Result<()> {
    let mut reader = Reader::new(disk::os(), trail.clone(), end.map(|(id, _)| id), Start::First)
        .allowing_plain_changes(allows_plain);
    let is_past = |position: Option<Position>| end.is_some_and(|(_, end)| position >= Some(end));
    while !is_past(reader.position()) {
        match reader.read()? {
            Event::Change(entry) if !is_past(Some(entry.position)) => {
                let (transaction, position) = (entry.transaction, Some(entry.position));
                let record = Record { transaction, table: entry.table, change: &entry.change, position };
                // What REPERROR sets aside here never reached the target either.
                let mapped =
                    mapper.map(record, |table, change| comparison.replay(Record { table, change, ..record }));
                drop(mapped.map_err(|error| error.at(format!("{} of {trail}", entry.position)))?);
            }
            Event::Wait(wait) => {
                wait.into_end()?;
                let Some((_, end)) = end.filter(|_| !is_past(reader.position())) else { break };
                return Err(Error::data(format!(
                    "the trail {trail} ends before the target's position, {end}"
                ))
                .hint("Restore its newest files."));
            }
            _ => {}
        }
    }
    Ok(())
}

fn describe(difference: Difference) -> String {
    let shorten = |value: &str| shortened(value, SHOWN_VALUE_CHARS);
    match difference {
        Difference::Missing(key) => format!("{key}: missing from the target"),
        Difference::Extra(key) => format!("{key}: only in the target"),
        Difference::Altered(key, columns) => {
            let column = |(name, expected, found): &(String, String, String)| {
                format!("{name} is {} in the target, {} in the trail", shorten(found), shorten(expected))
            };
            format!("{key}: {}", columns.iter().map(column).collect::<Vec<_>>().join("; "))
        }
    }
}

fn summary(verdict: &TableVerdict) -> String {
    let TableVerdict { name, rows, differences, is_partial, unchecked } = verdict;
    let text =
        format!("{name}: {} in the trail, {}", plural(*rows, "row"), plural(*differences, "difference"));
    match is_partial {
        true => format!(
            "{text}; the trail does not reach back to the table's start, and {unchecked} more went unchecked"
        ),
        false => text,
    }
}

#[derive(Args)]
pub struct Named {
    #[command(flatten)]
    set: Group,
    /// The subscription
    name: String,
}

#[derive(Subcommand)]
pub enum SubscriptionCommand {
    /// Makes a subscription to a replicat's change set
    Create {
        #[command(flatten)]
        named: Named,
        /// A note that `list` shows
        #[arg(long, default_value = "", hide_default_value = true)]
        description: String,
    },
    /// Adds a source table to a subscription that is not yet active, and makes its subscriber view
    Subscribe {
        #[command(flatten)]
        named: Named,
        /// The source table
        #[arg(value_name = "OWNER.TABLE")]
        table: String,
        /// The source columns to show [default: all]
        #[arg(long, value_name = "A,B", default_value = "", hide_default_value = true)]
        columns: String,
        /// The view's name [default: the subscription's and the table's, joined by _]
        #[arg(long)]
        view: Option<String>,
    },
    /// Ends the subscribing, so that the window can move
    Activate(Named),
    /// Moves the window's end to the last whole transaction that has been captured
    ExtendWindow(Named),
    /// Empties the window, and deletes the rows that every subscriber is past
    PurgeWindow(Named),
    /// Removes a subscription and its views
    Drop(Named),
    /// Shows a change set's subscriptions
    List(Group),
}

pub fn subscription(command: &SubscriptionCommand, home: &Home, out: &mut Out) -> Result<()> {
    let open = |set: &Group| {
        let (_, properties, host) = set.load(home)?;
        Subscriptions::open(&properties, &host, set.handler.as_deref())
    };
    let usual_view;
    let (named, request) = match command {
        SubscriptionCommand::Create { named, description } => (named, Request::Create { description }),
        SubscriptionCommand::Subscribe { named, table, columns, view } => {
            let (owner, table) = table
                .split_once('.')
                .ok_or_else(|| Error::usage(format!("write `{table}` as OWNER.TABLE")))?;
            usual_view = format!("{}_{table}", named.name);
            (named, Request::Subscribe { owner, table, columns, view: view.as_ref().unwrap_or(&usual_view) })
        }
        SubscriptionCommand::Activate(named) => (named, Request::Activate),
        SubscriptionCommand::ExtendWindow(named) => (named, Request::ExtendWindow),
        SubscriptionCommand::PurgeWindow(named) => (named, Request::PurgeWindow),
        SubscriptionCommand::Drop(named) => (named, Request::Drop),
        SubscriptionCommand::List(set) => {
            let all: Vec<_> = open(set)?.list()?.iter().map(state).collect();
            return out.line(if all.is_empty() {
                format!("{} has no subscriptions.", set.group)
            } else {
                all.join("\n")
            });
        }
    };
    let (mut subscriptions, name) = (open(&named.set)?, named.name.to_uppercase());
    subscriptions.carry_out(&name, request)?;
    let now = subscriptions.list()?.into_iter().find(|subscription| subscription.name == name);
    out.line(now.as_ref().map_or(format!("{name}: dropped"), state))
}

fn state(Subscription { name, description, is_active, window: (low, high), views }: &Subscription) -> String {
    let mut parts = vec![match is_active {
        false => "not active".to_owned(),
        true if low == high => format!("active; window empty after rsid$ {low}"),
        true => format!("active; window after rsid$ {low} up to {high}"),
    }];
    parts.extend((!views.is_empty()).then(|| format!("views {}", views.join(", "))));
    parts.extend((!description.is_empty()).then(|| description.clone()));
    printable(&format!("{name}: {}", parts.join("; ")))
}
