//! A handler's open transaction, and the batch that waits to go into it.

use trail::{Collision, Error, Kind, Result, Stored};

use super::FORMAT_VERSION;
use super::batch::{Batch, Origin};
use super::catalog::{has_own, install};
use super::connection::{Cause, Connection, Failure};
use crate::StoredPosition;

const OWN_TABLES: &str = "
    CREATE TABLE redotrail_state.format (version integer NOT NULL);
    INSERT INTO redotrail_state.format VALUES (1);
    CREATE TABLE redotrail_state.positions (
        replicat text NOT NULL, handler text NOT NULL, holder text NOT NULL,
        seqno bigint, rba bigint, position text, PRIMARY KEY (replicat, handler));
    CREATE TABLE redotrail_state.tables (
        relation text PRIMARY KEY, catalog text NOT NULL, owner text NOT NULL, name text NOT NULL,
        change_set text NOT NULL)";

/// Why the database did not take a row.
pub enum Refusal {
    Missing(Error),
    Duplicate(Error),
    Other(Error),
}

impl Refusal {
    pub fn into_error(self) -> Error {
        let (Self::Missing(error) | Self::Duplicate(error) | Self::Other(error)) = self;
        error
    }
}

pub struct Session {
    connection: Box<dyn Connection>,
    is_in_transaction: bool,
    pub batch: Batch,
    /// Whether steps may run in another order than they came, so that more of them go by `COPY`.
    pub may_reorder: bool,
    pub culprit: Option<Origin>,
    /// Whether a commit has failed for some row.
    pub has_failed_late: bool,
}

impl Session {
    pub fn open(connection: Box<dyn Connection>) -> Result<Self> {
        let (is_in_transaction, batch, may_reorder, culprit, has_failed_late) = Default::default();
        let mut session =
            Self { connection, is_in_transaction, batch, may_reorder, culprit, has_failed_late };
        let connection = session.connection()?;
        install(connection, "format", OWN_TABLES)?;
        let format = connection.dialect().own("format");
        match connection.first(&format!("SELECT version FROM {format}"), &[])? {
            Some(row) if row[0].parse() == Ok(FORMAT_VERSION) => Ok(session),
            other => Err(Error::service(format!(
                "{format} gives version {}; this release knows version {FORMAT_VERSION}",
                other.unwrap_or_default().concat()
            ))
            .hint("Use the release that set this database up, or a later one.")),
        }
    }

    /// The connection, inside a transaction that holds all steps so far.
    pub fn connection(&mut self) -> Result<&mut dyn Connection> {
        if !std::mem::replace(&mut self.is_in_transaction, true) {
            self.connection.begin()?;
        }
        if self.may_reorder {
            self.batch.steps.sort_by_key(|step| step.origin.1);
        }
        if let Err(failure) = self.connection.apply(&self.batch) {
            let origin = self.batch.steps.get(failure.step).map(|step| step.origin);
            let error = self.explain(failure).into_error();
            self.culprit = origin.filter(|_| error.kind() == Kind::Data);
            return Err(error);
        }
        self.batch.clear();
        Ok(&mut *self.connection)
    }

    pub fn flush(&mut self) -> Result<()> {
        self.connection().map(drop)
    }

    /// Runs the steps since the last flush. If a row is refused, they leave no trace.
    pub fn attempt(&mut self) -> Result<Option<Refusal>> {
        self.connection.script("SAVEPOINT redotrail_row")?;
        let refusal = self.connection.apply(&self.batch).err().map(|failure| self.explain(failure));
        self.batch.clear();
        match refusal {
            None => self.connection.script("RELEASE redotrail_row")?,
            Some(Refusal::Other(error)) if error.kind() != Kind::Data => return Err(error),
            Some(_) => self.connection.script("ROLLBACK TO redotrail_row; RELEASE redotrail_row")?,
        }
        Ok(refusal)
    }

    pub fn commit(&mut self) -> Result<()> {
        let committed = self.connection()?.script("COMMIT");
        committed.inspect_err(|error| self.has_failed_late = error.kind() == Kind::Data)?;
        self.is_in_transaction = false;
        Ok(())
    }

    pub fn has_work(&self) -> bool {
        self.is_in_transaction || !self.batch.steps.is_empty()
    }

    fn explain(&self, Failure { step, cause }: Failure) -> Refusal {
        const HINT: &str = "The target differs from the source. Mend that row and start again; `replicat compare` \
            lists the differences. HANDLECOLLISIONS or REPERROR (DEFAULT, DISCARD) goes on without mending.";
        let key = self.batch.steps.get(step).map(|step| self.batch.key_of(step)).unwrap_or_default();
        match cause {
            Cause::Count(0) => Refusal::Missing(
                Error::quoting(key, |key| format!("the row with {key} is missing"))
                    .caused_by(Collision::MissingRow)
                    .hint(HINT),
            ),
            Cause::Count(count) => Refusal::Other(
                Error::quoting(key, |key| format!("{count} rows have the key {key}"))
                    .hint("Remove the extra rows, or name a key that is unique with KEYCOLS."),
            ),
            Cause::Duplicate(error) => Refusal::Duplicate(
                error
                    .at_row(key, |key| format!("the row with {key} is a duplicate"))
                    .caused_by(Collision::DuplicateRow)
                    .hint(HINT),
            ),
            Cause::Other(error) if error.kind() == Kind::Data && !key.is_empty() => {
                Refusal::Other(error.at_row(key, |key| format!("the row with {key}")))
            }
            Cause::Other(error) => Refusal::Other(error),
        }
    }
}

/// One handler's row of the table of positions.
pub struct PositionRow {
    pub replicat: String,
    pub handler: String,
    /// Tells this instance from any other with the same names.
    holder: String,
}

impl PositionRow {
    pub fn new(replicat: &str, handler: &str) -> Self {
        Self { replicat: replicat.to_owned(), handler: handler.to_lowercase(), holder: String::new() }
    }

    /// Takes the row over, so that an older instance's next commit fails.
    pub fn fence(&mut self, connection: &mut dyn Connection) -> Result<()> {
        let random =
            getrandom::u64().map_err(|cause| Error::new(Kind::Io, format!("no random bytes: {cause}")))?;
        self.holder = format!("{random:016x}");
        let sql = format!(
            "INSERT INTO {} (replicat, handler, holder) VALUES ($1, $2, $3) \
             ON CONFLICT (replicat, handler) DO UPDATE SET holder = excluded.holder",
            connection.dialect().own("positions")
        );
        connection.run(&sql, &[&self.replicat, &self.handler, &self.holder])
    }

    pub fn load(&self, connection: &mut dyn Connection) -> Result<Option<StoredPosition>> {
        if !has_own(connection, "positions")? {
            return Ok(None);
        }
        let table = connection.dialect().own("positions");
        let sql = format!(
            "SELECT position FROM {table} WHERE replicat = $1 AND handler = $2 AND position IS NOT NULL"
        );
        let row = connection.first(&sql, &[&self.replicat, &self.handler])?;
        let position = row.map(|row| StoredPosition::from_bytes(&hex::decode(&row[0]).unwrap_or_default()));
        position.transpose().map_err(|error| error.at(table))
    }

    pub fn store(&self, connection: &mut dyn Connection, position: &StoredPosition) -> Result<()> {
        let sql = format!(
            "UPDATE {} SET seqno = $1, rba = $2, position = $3 \
             WHERE replicat = $4 AND handler = $5 AND holder = $6 RETURNING 1",
            connection.dialect().own("positions")
        );
        let (seqno, rba) = (position.at.next.seqno.to_string(), position.at.next.rba.to_string());
        let values =
            [&seqno, &rba, &hex::encode(position.to_bytes()), &self.replicat, &self.handler, &self.holder];
        connection.first(&sql, &values.map(String::as_str))?.map(drop).ok_or_else(|| {
            Error::service(format!("another replicat named {} has taken this target over", self.replicat))
                .hint("Run only one of them, or give them different names.")
        })
    }
}
