//! The replication slot: making it, and checking that it still has all that the trail lacks.

use std::time::Duration;

use groups::text::size;
use trail::sql::{literal, quoted};
use trail::{Error, Result};

use crate::lsn::Lsn;
use crate::wire::{Connection, Failure, malformed};

pub const BEGIN_ANEW: &str = "The changes since the trail's last cannot be had. To begin anew at the present, put SNAPSHOT \
    in the parameter file, run `extract alter NAME --begin now`, and start again: each table is then reset and loaded.";
/// The cause and the next step.
pub const SYNCHRONOUS: (&str, &str) = (
    "synchronous_standby_names has a *, so the server would take extract for a standby, and have commits wait for it",
    "Name the standbys in it.",
);
/// From this version on a standby can keep a copy of a slot.
const FAILOVER_VERSION: u32 = 17;

pub struct Slot {
    pub name: String,
    /// `None` while it is being made.
    pub confirmed: Option<Lsn>,
    /// Whether it is for `pgoutput`, and of the database that we are in.
    pub is_usable: bool,
    pub is_lost: bool,
    held_bytes: u64,
    /// How much more log the server may write before it gives the slot up.
    safe_bytes: Option<u64>,
}

impl Slot {
    pub fn find(connection: &mut Connection, name: &str) -> Result<Option<Self>> {
        let query = format!(
            "SELECT confirmed_flush_lsn, plugin = 'pgoutput' AND database = current_database(), \
             wal_status = 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL, \
             greatest(pg_current_wal_lsn() - restart_lsn, 0), CASE WHEN safe_wal_size < 0 THEN 0 ELSE safe_wal_size END \
             FROM pg_replication_slots s WHERE slot_name = {}",
            literal(name)
        );
        let Some(row) = connection.rows(&query)?.pop() else { return Ok(None) };
        let (confirmed, held_bytes, safe_bytes) = (row.optional(0)?, row.get(3)?, row.optional(4)?);
        Ok(Some(Self {
            name: name.to_owned(),
            confirmed,
            is_usable: row.is_true(1),
            is_lost: row.is_true(2),
            held_bytes,
            safe_bytes,
        }))
    }

    /// Fails unless the slot can give every commit from `position` on. The server would begin later without a word.
    pub fn require(connection: &mut Connection, name: &str, position: Lsn) -> Result<Self> {
        let lost = |cause: &str| Error::data(format!("the replication slot {name} {cause}")).hint(BEGIN_ANEW);
        match Self::find(connection, name)? {
            None => Err(lost("is gone")),
            Some(slot) if !slot.is_usable => Err(slot.is_anothers()),
            Some(slot) if slot.is_lost => Err(lost(
                "has been given up by the server, as when it holds back more than max_slot_wal_keep_size",
            )),
            Some(Self { confirmed: Some(confirmed), .. }) if confirmed > position => Err(lost(&format!(
                "is at {confirmed}, past the trail's {position}: another reader has used it, it was made anew, or the trail is an old copy"
            ))),
            Some(slot) => Ok(slot),
        }
    }

    pub fn is_anothers(&self) -> Error {
        Error::data(format!("the replication slot {} is not one of pgoutput for this database", self.name)).hint(
            "Check SOURCEDB. If it is right, the slot is another reader's: name a new one with PGOUTPUT SLOT. If the trail has \
             changes, also put SNAPSHOT in the parameter file and run `extract alter NAME --begin now`.",
        )
    }

    pub fn summary(&self) -> String {
        let limit = self.safe_bytes.map(|bytes| format!(", and is given up after {} more", size(bytes)));
        format!("{} holds back {} of WAL{}", self.name, size(self.held_bytes), limit.unwrap_or_default())
    }
}

pub fn would_be_synchronous(connection: &mut Connection) -> Result<bool> {
    Ok(connection.one("SELECT strpos(current_setting('synchronous_standby_names'), '*') > 0")?.is_true(0))
}

pub fn drop(connection: &mut Connection, name: &str) -> Result<(), Failure> {
    connection.run(&format!(
        "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = {}",
        literal(name)
    ))
}

/// Makes a slot, which with no name lasts as long as the connection. Gives its first position, and the name of a
/// snapshot with just the commits before that, which holds until the connection's next command.
///
/// The server first waits for the transactions that have written. `None` if one has not ended within `patience`.
pub fn create(
    replication: &mut Connection,
    name: Option<&str>,
    patience: Duration,
) -> Result<Option<(Lsn, String)>> {
    let process: u32 = replication
        .one(&format!("SET lock_timeout = {}; SELECT pg_backend_pid()", patience.as_millis()))?
        .get(0)?;
    let command = match name.map(quoted) {
        None => format!(
            "CREATE_REPLICATION_SLOT redotrail_snapshot_{process} TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT"
        ),
        Some(name) if replication.version < FAILOVER_VERSION => {
            format!("CREATE_REPLICATION_SLOT {name} LOGICAL pgoutput EXPORT_SNAPSHOT")
        }
        Some(name) => {
            format!("CREATE_REPLICATION_SLOT {name} LOGICAL pgoutput (SNAPSHOT 'export', FAILOVER true)")
        }
    };
    match replication.one(&command) {
        Err(failure) if failure.is(Failure::LOCK_TIMEOUT) => Ok(None),
        row => row.map_err(Error::from).and_then(|row| Ok(Some((row.get(1)?, row.get(2)?)))),
    }
}

/// A cluster, and the history that it is in.
pub struct System {
    pub id: u64,
    pub timeline: u32,
    pub flushed: Lsn,
    pub database: String,
}

impl System {
    pub fn identify(replication: &mut Connection) -> Result<Self> {
        let row = replication.one("IDENTIFY_SYSTEM")?;
        Ok(Self { id: row.get(0)?, timeline: row.get(1)?, flushed: row.get(2)?, database: row.get(3)? })
    }

    /// Up to where its log is that of the other timeline. `None` if it does not descend from that one.
    pub fn shares_log(&self, replication: &mut Connection, timeline: u32) -> Result<Option<Lsn>> {
        if timeline >= self.timeline {
            return Ok((timeline == self.timeline).then_some(self.flushed));
        }
        let history: String = replication.one(&format!("TIMELINE_HISTORY {}", self.timeline))?.get(1)?;
        let fork = history.lines().find_map(|line| line.strip_prefix(&format!("{timeline}\t")));
        fork.map(|rest| {
            rest.split('\t')
                .next()
                .and_then(|lsn| lsn.parse().ok())
                .ok_or_else(|| malformed("a timeline's history"))
        })
        .transpose()
    }
}
