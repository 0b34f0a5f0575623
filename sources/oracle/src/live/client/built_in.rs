//! Oracle's own driver in Rust, the `oracledb` crate.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Once, mpsc};
use std::time::Duration;

use oracledb::{Config, ErrorKind, Row, Statement, ToDbValue};
use params::{Credentials, Secret};
use trail::{Error, Result};

use crate::live::driver::{Bind, Binds, Connection, Datum, Visit};
use crate::live::errors::{BUILT_IN, NO_CONNECTION};

/// The driver's own limit ends when the listener has accepted.
const LOGIN_LIMIT: Duration = Duration::from_secs(30);

pub(super) fn connect(login: &Credentials) -> Result<Box<dyn Connection>> {
    Ok(Box::new(log_in(login, LOGIN_LIMIT)?))
}

fn log_in(login: &Credentials, limit: Duration) -> Result<oracledb::Connection> {
    // The driver panics for TLS unless one of the two that are linked is chosen. An earlier login may have done so.
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let mode = if login.is_sysdba { oracledb::AUTH_MODE_SYSDBA } else { oracledb::AUTH_MODE_DEFAULT };
    let password = login.password.as_ref().map_or("", Secret::expose);
    let config = Config::default().set_credentials(&login.user, password).set_auth_mode(mode);
    let (config, (sender, receiver)) =
        (guarded(|| config.set_connect_string(&login.service))?, mpsc::channel());
    std::thread::spawn(move || _ = sender.send(guarded(|| oracledb::connect(config))));
    let silent = |_| Err(Error::service(format!("{NO_CONNECTION}: the login got no answer in {limit:?}")));
    receiver.recv_timeout(limit).unwrap_or_else(silent)
}

/// The driver panics at bytes that it does not expect from a server.
fn guarded<T>(call: impl FnOnce() -> Result<T, oracledb::Error>) -> Result<T> {
    thread_local!(static IS_IN_DRIVER: Cell<bool> = const { Cell::new(false) });
    static QUIETEN: Once = Once::new();
    QUIETEN.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| _ = (!IS_IN_DRIVER.get()).then(|| report(info))));
    });
    IS_IN_DRIVER.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(call));
    IS_IN_DRIVER.set(false);
    outcome
        .map_err(|_| Error::service(format!("{BUILT_IN} does not understand the server's answer")))?
        .map_err(failed)
}

impl Connection for oracledb::Connection {
    fn limit_calls(&mut self, limit: Duration) -> Result<()> {
        guarded(|| self.set_call_timeout(Some(limit).filter(|limit| !limit.is_zero())))
    }

    fn execute(&mut self, sql: &str, binds: Binds<'_>) -> Result<()> {
        guarded(|| prepare(self, sql, 1)?.execute_named(&named(binds)).map(drop))
    }

    fn query(&mut self, sql: &str, binds: Binds<'_>, fetch_rows: u32, visit: Visit<'_>) -> Result<()> {
        let mut rows = guarded(|| prepare(self, sql, fetch_rows)?.query_named(&named(binds)))?;
        let mut data = Vec::new();
        while guarded(|| rows.next().map(|row| read(row?, &mut data)).transpose())?.is_some() {
            if visit(&mut data).is_break() {
                break;
            }
        }
        Ok(())
    }
}

/// A cached statement would keep its columns' types across DDL and across containers.
fn prepare(
    connection: &oracledb::Connection,
    sql: &str,
    fetch_rows: u32,
) -> Result<Statement, oracledb::Error> {
    connection.statement(sql)?.exclude_from_cache().fetch_array_size(fetch_rows).build()
}

fn named<'a>(binds: Binds<'a>) -> Vec<(&'a str, &'a dyn ToDbValue)> {
    let value = |bind: &'a Bind<'a>| match bind {
        Bind::Number(number) => number as &dyn ToDbValue,
        Bind::Text(text) => text,
    };
    binds.iter().map(|(name, bind)| (*name, value(bind))).collect()
}

fn read(mut row: Row, data: &mut Vec<Datum<'_>>) -> Result<(), oracledb::Error> {
    data.clear();
    (0..row.columns().len()).try_for_each(|index| datum(&mut row, index).map(|datum| data.push(datum)))
}

/// LOBs come whole, as LONG and LONG RAW.
fn datum(row: &mut Row, index: usize) -> Result<Datum<'static>, oracledb::Error> {
    let text = |value: &dyn ToString| Datum::text(value.to_string());
    let value = match row.columns()[index].db_type() {
        oracledb::DB_TYPE_RAW | oracledb::DB_TYPE_LONG_RAW | oracledb::DB_TYPE_BLOB => {
            row.take::<Option<_>>(index)?.map(Datum::Bytes)
        }
        oracledb::DB_TYPE_BINARY_FLOAT => row.get::<Option<f32>>(index)?.map(|value| text(&value)),
        oracledb::DB_TYPE_BINARY_DOUBLE => row.get::<Option<f64>>(index)?.map(|value| text(&value)),
        oracledb::DB_TYPE_BOOLEAN => row.get::<Option<bool>>(index)?.map(|value| text(&value)),
        _ => row.take::<Option<_>>(index)?.map(Datum::text),
    };
    Ok(value.unwrap_or(Datum::Null))
}

/// A listener's refusals name their ORA- code. The network's errors have none.
fn failed(cause: oracledb::Error) -> Error {
    use ErrorKind::*;
    Error::service(match cause.kind() {
        DbError(_) | InvalidServiceName(..) | InvalidSid(..) | ListenerRefusedConnection(..) => {
            cause.to_string()
        }
        CallTimeoutExceeded | DeadConnection | NotConnected | StreamOperation | UnableToRecover => {
            format!("{NO_CONNECTION}: {cause}")
        }
        InvalidEncodedString => format!("{BUILT_IN} has fetched text that is not valid Unicode"),
        _ => format!("{BUILT_IN}: {cause}"),
    })
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpListener;

    use trail::Kind;

    use super::*;
    use crate::live::errors::{Class, class, explain};

    fn refusal(service: &str) -> Error {
        let error = explain(connect(&format!("cdc/hunter2@{service}").parse().unwrap()).err().unwrap());
        assert!(!error.to_string().contains("hunter2"), "{error}");
        error
    }

    /// It gives one answer, and then waits for its client to leave.
    fn listener(protocol: &str, answer: Option<Vec<u8>>) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let service = format!("{protocol}://{}/shop", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let mut client = listener.accept().unwrap().0;
            assert!(client.read(&mut [0; 4096]).unwrap() > 0);
            if let Some(answer) = answer {
                client.write_all(&answer).unwrap();
                _ = client.read_to_end(&mut Vec::new());
            }
        });
        service
    }

    fn refuse_packet(code: &str) -> Vec<u8> {
        let text = format!("(DESCRIPTION=(ERR={code}))");
        let size = text.len() as u8;
        [&[0, 12 + size, 0, 0, 4, 0, 0, 0, 0x22, 0, 0, size], text.as_bytes()].concat()
    }

    #[test]
    fn a_database_that_is_away_is_waited_for() {
        for (protocol, code) in
            [("tcp", None), ("tcps", None), ("tcp", Some("12514")), ("tcp", Some("12528"))]
        {
            let error = refusal(&listener(protocol, code.map(refuse_packet)));
            assert_eq!((class(&error), error.kind()), (Class::Connection, Kind::Unreachable), "{error}");
            assert!(code.is_none_or(|code| error.message().contains(code)), "{error}");
        }
    }

    #[test]
    fn a_silent_listener_is_given_up_and_nonsense_is_an_error() {
        let login = format!("cdc/p@{}", listener("tcp", Some(Vec::new()))).parse().unwrap();
        assert_eq!(class(&log_in(&login, Duration::from_millis(50)).err().unwrap()), Class::Connection);
        for answer in [vec![0; 64], refuse_packet("x")] {
            assert!(refusal(&listener("tcp", Some(answer))).message().contains("does not understand"));
        }
    }

    #[test]
    fn a_service_that_it_cannot_read_is_a_stop() {
        let error = refusal("(none");
        assert_eq!(error.kind(), Kind::Service);
        assert!(error.next_step().unwrap().contains("//host:port/service"), "{error}");
    }
}
