//! Targets in SQLite and PostgreSQL: mirrored tables, and change tables with subscription windows.
//!
//! A handler stores its trail position in the transaction that holds its rows, so each change is applied
//! once. Values are always bound and names always quoted.
//!
//! A new database is a module with a `Connection` and a `Dialect`, and a kind of url in `address.rs`.

mod address;
mod batch;
mod catalog;
pub(crate) mod change_table;
mod compare;
mod connection;
mod dialect;
mod examination;
mod handler;
pub(crate) mod mirror;
#[cfg(feature = "postgres")]
mod postgres;
mod refusal;
mod relation;
mod schema;
mod session;
mod sqlite;
mod storage;

pub use change_table::{Request, Subscription, Subscriptions};
pub use compare::{Comparison, Difference, TableVerdict};
use params::{Properties, Scope};
use trail::{Error, Result};

/// Of the tables in which the handlers keep positions, change sets and subscriptions.
pub const FORMAT_VERSION: u16 = 1;

/// The name and the properties of the one listed handler of that type, or of the one that is `named`.
fn find_handler<'a>(
    properties: &'a Properties,
    kind: &str,
    named: Option<&str>,
) -> Result<(&'a str, Scope<'a>)> {
    let root = properties.scope("");
    let mut found: Vec<_> = (root.list("gg.handlerlist").unwrap_or_default().into_iter())
        .filter(|name| named.is_none_or(|named| named.eq_ignore_ascii_case(name)))
        .map(|name| (name, root.scope(&format!("gg.handler.{name}."))))
        .filter(|(_, scope)| {
            scope.text("type").is_some_and(|text| {
                text.eq_ignore_ascii_case(kind) || kind == "mirror" && text.eq_ignore_ascii_case("jdbc")
            })
        })
        .collect();
    let file = properties.file().display();
    if found.len() > 1 {
        return Err(Error::usage(format!("{file} lists several handlers of type {kind}"))
            .hint(format!("Choose one, such as with --handler {}.", found[0].0)));
    }
    let name = named.map(|name| format!(" {name}")).unwrap_or_default();
    found.pop().ok_or_else(|| Error::usage(format!("{file} lists no handler{name} of type {kind}")))
}

/// For commands, which read one handler's properties after [`crate::build`] has passed them all.
fn unreadable(properties: &Properties) -> Error {
    Error::usage(format!("{} has faults", properties.file().display())).hint("`trail checkprm` lists them.")
}
