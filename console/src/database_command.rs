//! `replicat subscription`, and what it shares with `replicat compare`.

use clap::{Args, Subcommand};
use groups::text::printable;
use groups::{GroupName, Home, Program};
use handlers::Host;
use handlers::database::{Request, Subscription, Subscriptions};
use params::{Params, Properties};
use trail::{Error, Result};

use crate::out::Out;

#[derive(Args)]
pub struct Group {
    /// The replicat that writes to the database
    #[arg(value_name = "REPLICAT")]
    pub group: GroupName,
    /// Which handler, if the group has several of this type
    #[arg(long, value_name = "NAME")]
    pub handler: Option<String>,
}

impl Group {
    pub fn load(&self, home: &Home) -> Result<(Params, Properties, Host)> {
        let params = home.parameters_of(Program::Replicat, &self.group)?;
        params.check()?;
        let host = Host { group: Some(self.group.to_string()), home: home.path(""), ..Host::default() };
        let properties = params.handler_properties()?;
        handlers::build(&properties, &host).1.check()?;
        Ok((params, properties, host))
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
