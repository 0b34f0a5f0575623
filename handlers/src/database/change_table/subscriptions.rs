//! `replicat subscription`

use params::Properties;
use trail::{Error, Result};

use super::settings::Settings;
use super::{Request, change_set, sqlite_procedures};
use crate::Host;
use crate::database::connection::Connection;
use crate::database::session::Session;
use crate::database::{find_handler, unreadable};

/// The subscriptions of one change set.
pub struct Subscriptions {
    session: Session,
    change_set: String,
}

#[derive(Debug)]
pub struct Subscription {
    pub name: String,
    pub description: String,
    pub is_active: bool,
    /// The window holds the changes after the first `rsid$`, up to and with the second.
    pub window: (String, String),
    pub views: Vec<String>,
}

impl Subscriptions {
    pub fn open(properties: &Properties, host: &Host, handler: Option<&str>) -> Result<Self> {
        let (handler, scope) = find_handler(properties, "changetable", handler)?;
        let settings = Settings::read(&scope, handler, host).ok_or_else(|| unreadable(properties))?;
        let mut session = Session::open(settings.target.address.connect(host)?)?;
        change_set::open(session.connection()?, &settings)?;
        session.commit()?;
        Ok(Self { session, change_set: settings.change_set })
    }

    pub fn carry_out(&mut self, name: &str, request: Request<'_>) -> Result<()> {
        let (name, connection) = (&name.to_uppercase(), self.session.connection()?);
        let owner =
            format!("SELECT change_set FROM {} WHERE name = $1", connection.dialect().own("subscriptions"));
        if let Some(other) = connection.first(&owner, &[name])?.filter(|row| row[0] != self.change_set) {
            return Err(Error::data(format!(
                "the subscription {name} belongs to the change set {}",
                other[0]
            ))
            .hint("Name that set's replicat, or choose another name."));
        }
        match connection.dialect().subscription_procedures() {
            Some(_) => call(connection, &self.change_set, name, request)?,
            None => sqlite_procedures::call(connection, &self.change_set, name, request)?,
        }
        self.session.commit()
    }

    pub fn list(&mut self) -> Result<Vec<Subscription>> {
        let connection = self.session.connection()?;
        let [subscriptions, views] =
            ["subscriptions", "subscriber_views"].map(|table| connection.dialect().own(table));
        let sql = format!(
            "SELECT name, description, status, window_low, window_high, subscriber_view \
             FROM {subscriptions} LEFT JOIN {views} ON subscription = name WHERE change_set = $1 ORDER BY 1, 6"
        );
        let rows = connection.rows(&sql, &[&self.change_set])?;
        let subscription = |rows: &[Vec<String>]| Subscription {
            name: rows[0][0].clone(),
            description: rows[0][1].clone(),
            is_active: rows[0][2] == "A",
            window: (rows[0][3].clone(), rows[0][4].clone()),
            views: rows.iter().map(|row| row[5].clone()).filter(|view| !view.is_empty()).collect(),
        };
        let listed = rows.chunk_by(|one, next| one[0] == next[0]).map(subscription).collect();
        self.session.commit().map(|()| listed)
    }
}

fn call(connection: &mut dyn Connection, change_set: &str, name: &str, request: Request<'_>) -> Result<()> {
    let (procedure, values) = match request {
        Request::Create { description } => {
            ("create_subscription($1, $2, $3)", vec![change_set, description, name])
        }
        Request::Subscribe { owner, table, columns, view } => {
            ("subscribe($1, $2, $3, $4, $5)", vec![name, owner, table, columns, view])
        }
        Request::Activate => ("activate_subscription($1)", vec![name]),
        Request::ExtendWindow => ("extend_window($1)", vec![name]),
        Request::PurgeWindow => ("purge_window($1)", vec![name]),
        Request::Drop => ("drop_subscription($1)", vec![name]),
    };
    connection.run(&format!("CALL dbms_cdc_subscribe.{procedure}"), &values)
}
