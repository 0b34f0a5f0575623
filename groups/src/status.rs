//! A group's status, which it publishes while it runs and leaves behind when it ends.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::time::Duration;

use bincode::{Decode, Encode};
use trail::model::{LogAddress, Scn, UtcTime};
use trail::{Position, Stored};

use crate::Statistics;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub enum State {
    Starting,
    Running,
    #[default]
    Stopped,
    Abended,
}

impl State {
    pub const ALL: [Self; 4] = [Self::Starting, Self::Running, Self::Stopped, Self::Abended];

    pub fn is_alive(self) -> bool {
        matches!(self, Self::Starting | Self::Running)
    }
}

impl Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Starting => "STARTING",
            Self::Running => "RUNNING",
            Self::Stopped => "STOPPED",
            Self::Abended => "ABENDED",
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub enum Activity {
    #[default]
    Working,
    /// All that the source has now is done.
    CaughtUp,
    /// For something that the text names.
    Waiting(String),
    /// The error that ended the run, with its hint on a second line.
    Failed(String),
}

/// How far a group has durably got. Each program fills in what it knows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Checkpointed {
    /// In the trail that it reads.
    pub position: Option<Position>,
    pub scn: Option<Scn>,
    pub address: Option<LogAddress>,
    /// When the source committed the last transaction or heartbeat. Lag is measured from it.
    pub commit_time: Option<UtcTime>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct OpenTransactions {
    pub count: u64,
    /// Where the oldest began.
    pub oldest: Option<Scn>,
    pub spilled_bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Status {
    pub state: State,
    pub activity: Activity,
    pub started: UtcTime,
    /// When this was published.
    pub updated: UtcTime,
    pub checkpoint: Checkpointed,
    /// When the checkpoint was last moved, or found to be at the source's end.
    pub checkpointed: Option<UtcTime>,
    /// How old the last transaction was when it was checkpointed.
    pub last_record_lag: Duration,
    /// GGSCI's "Lag at Chkpt": the last record's lag, or zero once the group has caught up.
    pub lag_at_checkpoint: Duration,
    /// What it reads and where it delivers, in a few words each.
    pub source: String,
    pub targets: Vec<String>,
    /// The durable end of each trail that it writes or ships.
    pub outputs: BTreeMap<String, Position>,
    /// Why something that works beside the main loop is stuck, by what that is.
    pub troubles: BTreeMap<String, String>,
    /// Since when there has been any.
    pub troubled: Option<UtcTime>,
    pub open: OpenTransactions,
    pub retries: u64,
    /// Trail bytes that receivers have acknowledged.
    pub shipped_bytes: u64,
    pub statistics: Statistics,
    /// Further lines for `info`, by their label.
    pub details: BTreeMap<String, String>,
    /// How often the source writes a heartbeat. `None` until one has been seen.
    pub heartbeat: Option<Duration>,
    /// The source's time up to which the group has dealt with everything.
    pub source_time: Option<UtcTime>,
    /// Since when it has been retrying, or waiting for something that should be there.
    pub stalled: Option<UtcTime>,
    /// Whether an operator has told it to stop, which its standbys respect.
    pub is_held: bool,
    /// The manager's: who has sent each trail.
    pub senders: BTreeMap<String, Sender>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Sender {
    pub address: String,
    pub is_connected: bool,
}

impl Stored for Status {
    const NAME: &'static str = "group's status";
    const TAG: [u8; 4] = *b"STAT";
    const VERSION: u16 = 2;

    fn upgrade(version: u16, body: &[u8]) -> trail::Result<Self> {
        if version == 1 {
            trail::codec::decode(&Self::completed(body))
        } else {
            Err(Self::unknown_version(version))
        }
    }
}

impl Status {
    /// Bytes that end in a status of version 1, which lacks the last five fields.
    pub(crate) fn completed(body: &[u8]) -> Vec<u8> {
        let (mut bytes, Self { heartbeat, source_time, stalled, is_held, senders, .. }) =
            (body.to_vec(), Self::default());
        trail::codec::encode(&(heartbeat, source_time, stalled, is_held, senders), &mut bytes);
        bytes
    }

    /// The age of the newest source time that it has dealt with. `None` without heartbeats, since a quiet source
    /// then looks like a dead one.
    pub fn end_to_end_lag(&self, now: UtcTime) -> Option<Duration> {
        self.heartbeat.and(self.source_time).map(|time| now.since(time))
    }

    /// That lag for people.
    pub fn end_to_end_text(&self, now: UtcTime) -> String {
        match self.end_to_end_lag(now).zip(self.heartbeat) {
            Some((lag, every)) => {
                format!("{} (a heartbeat is due every {} s)", crate::text::clock(lag), every.as_secs())
            }
            None => "unknown, as no heartbeat has been seen".to_owned(),
        }
    }

    /// How far the group is behind its source. Unlike the lag at the checkpoint, it grows while a group is stuck.
    pub fn lag(&self, now: UtcTime) -> Duration {
        let aside = self.troubled.map(|since| now.since(since)).unwrap_or_default();
        if self.state.is_alive() && self.activity == Activity::CaughtUp {
            return aside;
        }
        aside.max(self.lag_at_checkpoint + now.since(self.checkpointed.unwrap_or(self.started)))
    }

    /// What the group is doing, or why it is not.
    pub fn reason(&self) -> String {
        let main = match (self.state, &self.activity) {
            (_, Activity::Failed(error)) => return error.clone(),
            (State::Stopped | State::Abended, _) => return "stopped".to_owned(),
            (State::Starting, _) => "starting",
            (State::Running, Activity::Working) => "working",
            (State::Running, Activity::CaughtUp) => "caught up",
            (State::Running, Activity::Waiting(reason)) => reason,
        };
        let troubles = self.troubles.values().map(String::as_str);
        [main].into_iter().chain(troubles).collect::<Vec<_>>().join("; ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lag_grows_while_the_group_or_its_shipping_is_stuck() {
        let at = |seconds: i64| UtcTime(seconds * 1_000_000);
        let stuck = Status {
            state: State::Running,
            activity: Activity::Waiting("a broker".into()),
            checkpointed: Some(at(100)),
            lag_at_checkpoint: Duration::from_secs(2),
            ..Status::default()
        };
        let caught_up = Status { activity: Activity::CaughtUp, ..stuck.clone() };
        let unshipped = Status { troubled: Some(at(120)), ..caught_up.clone() };
        assert_eq!([stuck, caught_up, unshipped].map(|status| status.lag(at(130)).as_secs()), [32, 0, 10]);
    }
}
