//! The replicat's own clock, as records show it.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use jiff::tz::TimeZone;
use trail::model::{DateTime, UtcTime};

#[derive(Clone)]
pub struct Clock {
    source: Arc<dyn Fn() -> UtcTime + Send + Sync>,
    zone: TimeZone,
    last: Arc<AtomicI64>,
}

impl Clock {
    pub fn system() -> Self {
        Self::new(TimeZone::system(), UtcTime::now)
    }

    pub fn new(zone: TimeZone, source: impl Fn() -> UtcTime + Send + Sync + 'static) -> Self {
        Self { source: Arc::new(source), zone, last: Arc::new(AtomicI64::new(i64::MIN)) }
    }

    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    pub fn now(&self) -> UtcTime {
        (self.source)()
    }

    /// Whole milliseconds, then a three-digit counter, so that each reading is later than the one before.
    pub fn distinct(&self) -> UtcTime {
        let millisecond = self.now().0.div_euclid(1000) * 1000;
        let next = millisecond.max(self.last.load(Ordering::Relaxed) + 1);
        self.last.store(next, Ordering::Relaxed);
        UtcTime(next)
    }
}

/// Writes moments with six fraction digits. The zone is consulted once for each second.
pub(super) struct TimestampWriter {
    zone: TimeZone,
    separator: u8,
    second: Option<(i64, DateTime)>,
}

impl TimestampWriter {
    pub fn new(zone: TimeZone, separator: u8) -> Self {
        Self { zone, separator, second: None }
    }

    pub fn write(&mut self, time: UtcTime, out: &mut Vec<u8>) {
        let (second, micros) = (time.0.div_euclid(1_000_000), time.0.rem_euclid(1_000_000));
        let local = match self.second {
            Some((known, local)) if known == second => local,
            _ => self.second.insert((second, time.in_zone(&self.zone))).1,
        };
        local.write_seconds(self.separator, out);
        DateTime { nanos: micros as u32 * 1000, ..local }.write_fraction(6, out);
    }
}
