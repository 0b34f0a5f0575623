//! What is shipped where, and until when.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use params::{RemoteHost, Selection};
use trail::{Seqno, TrailPath};

use crate::{Credentials, Hold, RemoteName};

/// How long a sender that is told to stop may go on, so that it usually ships the rest.
const STOP_GRACE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Shipment {
    pub trail: TrailPath,
    pub to: RemoteHost,
    pub name: RemoteName,
    pub credentials: Option<Credentials>,
    pub compress: bool,
    /// Where a copy that has no file yet begins. By default at the oldest file.
    pub first: Option<Seqno>,
    /// Any table in the trail that this does not select is an error.
    pub only: Option<Selection>,
    pub role: Role,
}

/// The oldest file of an outbox that its writer needs for more than resuming.
pub type StillNeeded = fn(&TrailPath) -> Option<Seqno>;

#[derive(Clone, Copy, Debug)]
pub enum Role {
    /// Shipping is all that the run does, so its progress is the group's.
    Main,
    /// One of several shipments, or one beside other work.
    Background,
    /// Like [`Role::Background`], of a trail that is written only to be shipped: its files go once they have been.
    Outbox(StillNeeded),
}

/// Tells senders when to end. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Ending {
    drain: Arc<OnceLock<()>>,
    deadline: Arc<OnceLock<Instant>>,
}

impl Ending {
    /// End once the receiver has all that the trail holds now.
    pub fn when_drained(&self) {
        self.drain.get_or_init(|| ());
    }

    /// The same, but no later than [`STOP_GRACE`] from now.
    pub fn soon(&self) {
        self.deadline.get_or_init(|| Instant::now() + STOP_GRACE);
    }

    pub(crate) fn is_requested(&self) -> bool {
        self.drain.get().is_some() || self.has_deadline()
    }

    pub(crate) fn has_deadline(&self) -> bool {
        self.deadline.get().is_some()
    }

    pub(crate) fn is_overdue(&self) -> bool {
        self.deadline.get().is_some_and(|deadline| Instant::now() >= *deadline)
    }
}

impl Shipment {
    pub fn destination(&self) -> String {
        format!("{}/{}", self.to, self.name.to_string().trim_start_matches('/'))
    }

    /// As it is before anything has been shipped.
    pub fn hold(&self, group: Option<&str>) -> Hold {
        let (trail, destination) = (self.trail.path().to_owned(), self.destination());
        Hold { trail, destination, group: group.map(str::to_owned), id: None, acknowledged: None }
    }
}
