//! How far sending may run ahead of the brokers.
//!
//! librdkafka has one batch under way for each partition, and its thread spins for as long as another is ready behind
//! that one. So sending pauses just before the next batch is full.

use std::collections::VecDeque;

/// What is in flight is counted in steps of this size.
const STEP_BYTES: usize = 32 << 10;
/// With smaller batches, the pauses would cost more than the spinning.
const LEAST_BATCH_BYTES: usize = 16 * STEP_BYTES;

#[derive(Clone, Copy, Default)]
struct Count {
    messages: usize,
    bytes: usize,
}

/// It counts from the last time that nothing was in flight.
#[derive(Default)]
pub struct Pace {
    batch_bytes: usize,
    /// Of the topics that have got a message.
    pub partitions: usize,
    sent: Count,
    /// What had been sent at each step that is not yet acknowledged.
    steps: VecDeque<Count>,
    next_step: usize,
}

impl Pace {
    pub fn new(batch_bytes: usize) -> Self {
        Self {
            batch_bytes,
            partitions: 0,
            sent: Count::default(),
            steps: VecDeque::new(),
            next_step: STEP_BYTES,
        }
    }

    pub fn reset(&mut self) {
        *self = Self::new(self.batch_bytes);
    }

    /// Counts a message by its key and value. Says whether it is time to ask [`Self::is_ahead`].
    #[inline]
    pub fn count(&mut self, bytes: usize) -> bool {
        self.sent = Count { messages: self.sent.messages + 1, bytes: self.sent.bytes + bytes };
        let is_step = self.sent.bytes >= self.next_step && self.batch_bytes >= LEAST_BATCH_BYTES;
        if is_step {
            self.steps.push_back(self.sent);
            self.next_step = self.sent.bytes + STEP_BYTES;
        }
        is_step
    }

    /// If so, some partition has a whole batch, so an answer will come.
    pub fn is_ahead(&mut self, in_flight: usize) -> bool {
        let acknowledged = self.sent.messages.saturating_sub(in_flight);
        while self.steps.pop_front_if(|step| step.messages <= acknowledged).is_some() {}
        let waiting = self.steps.front().map_or(0, |oldest| self.sent.bytes - oldest.bytes);
        waiting > self.partitions.max(1) * (2 * self.batch_bytes - 5 * STEP_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many messages go before the first pause, if none is acknowledged.
    fn lead(pace: &mut Pace, bytes: usize) -> Option<usize> {
        (1..20_000).find(|sent| pace.count(bytes) && pace.is_ahead(*sent))
    }

    #[test]
    fn sending_pauses_between_one_and_two_batches_for_each_partition() {
        for partitions in [1, 3] {
            let pace = &mut Pace { partitions, ..Pace::new(1_000_000) };
            let sent = lead(pace, 1000).unwrap();
            assert!((1800 * partitions..1950 * partitions).contains(&sent), "{sent}");
            assert!(!pace.is_ahead(sent - 1000));
        }
        assert_eq!(lead(&mut Pace::new(16_384), 1000), None);
    }
}
