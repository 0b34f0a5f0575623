//! Notices a transaction whose marker a broker has lost, as Kafka 4.3 and 4.4 can when a leader is away.
//!
//! Such a transaction stays open on its partition until the same producer's next marker ends both alike: aborted
//! messages then appear, or committed ones vanish. Once older instances are fenced none of ours is open, so each
//! partition's last stable offset must reach its end before anything is sent there.

use std::time::{Duration, Instant};

use trail::{Error, Result};

use super::link::{POLL_INTERVAL, REQUEST_TIMEOUT};
use super::topics::Cluster;

/// A broker looks for transactions that have timed out every ten seconds, by default.
const ABORT_DELAY: Duration = Duration::from_secs(12);

impl Cluster {
    /// The first offset, and the end of all that is written, whether or not it is committed.
    pub fn ends(&self, topic: &str, partition: i32) -> Result<(i64, i64)> {
        self.link.wait(&format!("the end of the topic {topic}"), Some(REQUEST_TIMEOUT), || {
            Ok(self.link.client().fetch_watermarks(topic, partition, 4 * POLL_INTERVAL).ok())
        })
    }

    /// Where the oldest open transaction begins, or else the end.
    pub fn stable_end(&self, topic: &str, partition: i32) -> Result<i64> {
        self.link.wait(&format!("the end of the topic {topic}"), Some(REQUEST_TIMEOUT), || {
            Ok(self.stable_end_now(topic, partition))
        })
    }

    fn stable_end_now(&self, topic: &str, partition: i32) -> Option<i64> {
        self.admin
            .inner()
            .fetch_watermarks(topic, partition, 4 * POLL_INTERVAL)
            .ok()
            .map(|(_, stable)| stable)
    }

    /// Waits until each transaction that is open on the topic now has ended. Another producer's does so in time.
    pub fn await_open_transactions(&self, topic: &str, partitions: usize) -> Result<()> {
        let Some(timeout) = self.link.transaction_timeout() else { return Ok(()) };
        for partition in (0..).take(partitions) {
            let ((_, end), began) = (self.ends(topic, partition)?, Instant::now());
            let place = format!("partition {partition} of the topic {topic}");
            self.link.wait(&format!("the end of a transaction on {place}"), None, || {
                match self.stable_end_now(topic, partition) {
                    Some(stable) if stable >= end => Ok(Some(())),
                    Some(stable) if began.elapsed() > timeout + ABORT_DELAY => Err(hangs(&place, stable)),
                    _ => Ok(None),
                }
            })?;
        }
        Ok(())
    }
}

fn hangs(place: &str, offset: i64) -> Error {
    Error::service(format!(
        "a transaction at offset {offset} of {place} has outlasted transaction.timeout.ms. If a broker has lost its \
         marker, more messages there would repeat or undo it (`kafka-transactions.sh find-hanging` shows whose it is)"
    ))
    .hint(
        "Another producer's may just be long: start again \
         when it has ended. For one of this group's, follow \"A hanging Kafka transaction\" in the runbook.",
    )
}
