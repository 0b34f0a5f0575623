//! Finds the instant of a commit, of which the redo has only the time on the server's clock.
//!
//! That time has several readings in the hour that clocks repeat, and where the server's zone is known only by
//! its offset. Commits come in order and none lies in the future, which mostly leaves one.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::time::Duration;

use bincode::{Decode, Encode};
use jiff::civil::Date;
use jiff::tz::{Offset, TimeZone};
use trail::model::{DateTime, UtcTime, Zone};
use trail::{Error, Result, Stored};

use extract::Emitter;

const NOTE: &str = "clock";
/// How far the times of successive commits may step back, as between the hosts of a cluster.
const SKEW: Duration = Duration::from_secs(10);
/// Where all redo is seen, a database that was writing is not taken to fall silent just as the clocks change.
const SHORT_PAUSE: Duration = Duration::from_mins(10);
/// How far the redo on disk may lie behind the present, when a live source counts as caught up.
const LONGEST_LAG: Duration = Duration::from_mins(10);
/// No change of offset repeats more time than this.
const LONGEST_FOLD: Duration = Duration::from_hours(2);

/// The offset of the server's clock at one moment, in seconds.
type Sighting = (UtcTime, i32);

#[derive(Clone, Copy, Default, Encode, Decode)]
struct Known {
    /// No commit that is still to come lies before this.
    latest: UtcTime,
    /// Whether `latest` is the one reading of its time, and not the first of several.
    is_sure: bool,
    /// From when a live source was last caught up.
    caught_up: Option<Sighting>,
}

impl Stored for Known {
    const NAME: &'static str = "extract's record of the source's clock";
    const TAG: [u8; 4] = *b"XCLK";
    const VERSION: u16 = 1;
}

#[derive(Clone)]
pub(crate) struct CommitClock {
    /// Those that the server's clock may follow. It is never empty.
    zones: Vec<TimeZone>,
    /// The zone's name, unless it is inferred.
    name: Option<String>,
    /// Whether any time can have several readings.
    can_be_ambiguous: bool,
    sees_all_redo: bool,
    /// Whether the zone is UTC only because the user has named none.
    is_assumed: bool,
    known: Known,
    /// The server's present time, if it is at hand.
    now: Option<Sighting>,
    /// The sightings that `zones` was inferred from.
    inferred_from: Option<(Option<Sighting>, Sighting)>,
    /// Later rows show that the clocks were set back only after this.
    first_pass_until: UtcTime,
    /// The last time that was read, with its readings from the earliest on.
    last: (Option<DateTime>, Vec<UtcTime>),
    /// That time's day, with [`steady_offsets`]. An inferred zone is one of hundreds, too many to ask each second.
    day: Option<(Date, Option<Vec<Offset>>)>,
}

impl CommitClock {
    /// With no `zone`, it is inferred from [`CommitClock::sight`].
    pub fn new(zone: Option<TimeZone>, sees_all_redo: bool, out: &Emitter) -> Result<Self> {
        let has_changes = |zone: &TimeZone| zone.following(jiff::Timestamp::UNIX_EPOCH).next().is_some();
        Ok(Self {
            name: zone.as_ref().map(zone_name),
            can_be_ambiguous: zone.as_ref().is_none_or(has_changes),
            zones: vec![zone.unwrap_or(TimeZone::UTC)],
            sees_all_redo,
            is_assumed: false,
            known: out.note(NOTE)?.unwrap_or_default(),
            now: None,
            inferred_from: None,
            first_pass_until: UtcTime::default(),
            last: Default::default(),
            day: None,
        })
    }

    /// With no `zone` it takes UTC, and watches for a change of the clocks that belies that.
    pub fn of_exports(zone: Option<TimeZone>, out: &Emitter) -> Result<Self> {
        let is_assumed = zone.is_none();
        let clock = Self::new(Some(zone.unwrap_or(TimeZone::UTC)), false, out)?;
        Ok(Self { is_assumed, can_be_ambiguous: clock.can_be_ambiguous || is_assumed, ..clock })
    }

    /// Fails at a commit whose time belies the zone: one that its clocks skipped, or with no zone named, one that
    /// steps back as when daylight saving time ends.
    pub fn check_zone(&self, time: DateTime, instant: UtcTime) -> Result<()> {
        let step = self.known.latest.since(instant);
        if self.is_assumed
            && matches!(time.hour, 23 | ..=3)
            && (Duration::from_mins(30)..=Duration::from_hours(1)).contains(&step)
        {
            return Err(Error::data(
                "the commit's time steps back by most of an hour, as if the server's clock were not on UTC",
            )
            .hint("Name its zone with --source-timezone (SOURCETIMEZONE). Unless that is UTC, mine into a new trail."));
        }
        if let (Some(name), [zone]) = (&self.name, &self.zones[..])
            && self.can_be_ambiguous
            && !self.is_assumed
            && (DateTime { nanos: time.nanos, ..instant.in_zone(zone) }) != time
        {
            return Err(Error::data(format!(
                "clocks in {name} skipped the commit's time, so the server's are in another zone"
            ))
            .hint("Name its zone with --source-timezone (SOURCETIMEZONE), and mine into a new trail."));
        }
        Ok(())
    }

    /// Call it whenever the source's position is stored.
    pub fn store(&self, out: &mut Emitter) {
        if self.can_be_ambiguous {
            out.set_note(NOTE, Some(&self.known));
        }
    }

    /// If not, [`CommitClock::pass`] and [`CommitClock::not_before`] need not be called.
    #[inline]
    pub fn can_be_ambiguous(&self) -> bool {
        self.can_be_ambiguous
    }

    /// Takes the server's present time and offset. An inferred zone is any that has had the offsets seen.
    pub fn sight(&mut self, now: UtcTime, offset: Offset) {
        self.now = Some((now, offset.seconds()));
        let (earlier, present) = (self.known.caught_up, (now, offset.seconds()));
        let is_current = |(then, last): (Option<Sighting>, Sighting)| {
            then.map(|then| then.1) == earlier.map(|earlier| earlier.1)
                && last.1 == present.1
                && now.since(last.0) < SHORT_PAUSE
        };
        if self.name.is_some() || self.inferred_from.is_some_and(is_current) {
            return;
        }
        let sightings = || earlier.into_iter().chain([present]);
        let fixed =
            sightings().filter_map(|(_, seconds)| Offset::from_seconds(seconds).ok().map(TimeZone::fixed));
        let fits = |zone: &TimeZone| {
            sightings().all(|(time, seconds)| zone.to_offset(time.to_timestamp()).seconds() == seconds)
        };
        let regions = jiff::tz::db().available().filter_map(|name| TimeZone::get(name.as_str()).ok());
        self.zones = regions.chain(fixed.clone()).filter(fits).collect();
        if self.zones.is_empty() {
            self.zones = fixed.collect();
        }
        (self.inferred_from, self.last, self.day) = (Some((earlier, present)), Default::default(), None);
    }

    /// All that was committed before the last sighting has been read, or is not wanted.
    pub fn catch_up(&mut self) {
        self.known.caught_up = self.now;
    }

    /// Takes the time of the next commit or redo record. One that is read again must not be given.
    pub fn pass(&mut self, time: DateTime) {
        if let Some((instant, is_sure)) = self.instant(time) {
            self.pass_instant(instant, is_sure);
        }
    }

    pub fn pass_instant(&mut self, instant: UtcTime, is_sure: bool) {
        if instant > self.known.latest {
            (self.known.latest, self.known.is_sure) = (instant, is_sure);
        }
    }

    /// Takes the time of a change, which may reach the redo late.
    pub fn not_before(&mut self, time: DateTime) {
        let earliest = self.readings(time).first().copied();
        if let Some(earliest) = earliest.filter(|earliest| *earliest > self.known.latest) {
            (self.known.latest, self.known.is_sure) = (earliest, false);
        }
    }

    /// The instant of the next commit, and whether that is sure. If not, it is the earliest that is possible.
    pub fn instant(&mut self, time: DateTime) -> Option<(UtcTime, bool)> {
        if let [only] = self.readings(time) {
            return Some((*only, true));
        }
        let (Known { latest, is_sure, caught_up }, readings) = (self.known, &self.last.1);
        let now = self.now.map_or_else(UtcTime::now, |(now, _)| now);
        let is_in_order = |reading: &UtcTime| {
            latest.since(*reading) <= SKEW
                && caught_up.is_none_or(|(then, _)| then.since(*reading) <= LONGEST_LAG)
        };
        let mut in_order = readings.iter().copied().filter(is_in_order);
        let Some(first) = in_order.next() else { return Some((*readings.last()?, false)) };
        let is_only =
            in_order.next().is_none_or(|second| second.since(now) > SKEW && first.since(now) <= SKEW);
        let follows_closely = self.sees_all_redo && is_sure && first.since(latest) <= SHORT_PAUSE;
        Some((first, is_only || follows_closely || first <= self.first_pass_until))
    }

    /// From the earliest on.
    pub fn readings(&mut self, time: DateTime) -> &[UtcTime] {
        let (last, readings) = &mut self.last;
        if last.replace(time) != Some(time) {
            readings.clear();
            let Some(civil) = time.to_civil() else { return readings };
            self.day.take_if(|(day, _)| *day != civil.date());
            let (_, steady) =
                self.day.get_or_insert_with(|| (civil.date(), steady_offsets(&self.zones, civil.date())));
            let mut read = |offset: Offset| readings.extend(offset.to_timestamp(civil).map(UtcTime::from));
            match steady {
                Some(offsets) => offsets.iter().copied().for_each(read),
                None => {
                    let offsets = self.zones.iter().filter_map(|zone| time.offsets_in(zone));
                    offsets.flat_map(|(first, second)| [Some(first), second]).flatten().for_each(&mut read);
                }
            }
            readings.sort_unstable();
            readings.dedup();
        }
        readings
    }

    /// For a copy that reads ahead of a commit that is not sure: takes each next commit's time.
    /// It breaks when the repeated hour is over, or with the end of the first pass when the clocks are set back.
    pub fn look_ahead(&mut self, time: DateTime) -> ControlFlow<Option<UtcTime>> {
        let latest = self.known.latest;
        match *self.readings(time) {
            [first, _] if latest.since(first) > SKEW => ControlFlow::Break(Some(latest)),
            [first, _] if first.since(latest) < LONGEST_FOLD => {
                self.not_before(time);
                ControlFlow::Continue(())
            }
            _ => ControlFlow::Break(None),
        }
    }

    pub fn set_first_pass(&mut self, until: UtcTime) {
        self.first_pass_until = until;
    }

    /// A time that the server's clock has not gone below since `instant`.
    pub fn earliest_time_since(&self, instant: UtcTime) -> DateTime {
        let moments = [
            instant.to_timestamp(),
            instant.to_timestamp().saturating_add(LONGEST_FOLD).unwrap_or(jiff::Timestamp::MAX),
        ];
        let offsets = self.zones.iter().flat_map(|zone| moments.map(|moment| zone.to_offset(moment)));
        instant.in_zone(&TimeZone::fixed(offsets.min().unwrap_or(Offset::UTC)))
    }

    /// Sets `name` to the zone as a transaction records it. An inferred one is the offset at that commit.
    pub fn name_zone(&self, commit: Option<(DateTime, UtcTime)>, name: &mut String) {
        if let Some(given) = &self.name {
            return given.clone_into(name);
        }
        let at_commit = commit.and_then(|(time, instant)| {
            Some((UtcTime::from_local(time, &TimeZone::UTC)?.0 - instant.0) / 1_000_000)
        });
        let seconds = at_commit.or(self.now.map(|(_, seconds)| seconds.into())).unwrap_or(0);
        *name = offset_name(seconds);
    }

    /// Why a commit's instant is not sure.
    pub fn doubt(&self) -> Error {
        match (&self.name, self.sees_all_redo) {
            (None, _) => Error::data("the offset of the server's clock may have changed since this commit")
                .hint("Name the zone of the server's clock with SOURCETIMEZONE."),
            (Some(zone), sees_all_redo) => Error::data(format!(
                "the commit's time lies in the hour that clocks in {zone} repeat, and nothing shows in which pass"
            ))
            .hint(match sees_all_redo {
                true => "Mine from before that hour, into a new trail.",
                false => {
                    "Give the exports of the rest of that hour too, with all COMMIT rows. Or write the offset \
                     into this row's TIMESTAMP, as in 2024-10-27 02:30:00+02:00."
                }
            }),
        }
    }
}

/// Empty for UTC.
pub(crate) fn zone_name(zone: &TimeZone) -> String {
    match zone.iana_name() {
        Some("UTC") => String::new(),
        Some(name) => name.to_owned(),
        None => offset_name(zone.to_fixed_offset().map_or(0, |offset| offset.seconds().into())),
    }
}

fn offset_name(seconds: i64) -> String {
    if seconds == 0 { String::new() } else { Zone::Offset((seconds / 60) as i16).to_string() }
}

/// The offsets that the zones have on that day, unless one of them changes its own within two days of it.
fn steady_offsets(zones: &[TimeZone], day: Date) -> Option<Vec<Offset>> {
    let (midnight, margin) = (Offset::UTC.to_timestamp(day.into()).ok()?, Duration::from_hours(48));
    let (from, to) =
        (midnight.checked_sub(margin).ok()?, midnight.checked_add(margin + Duration::from_hours(24)).ok()?);
    let steady = |zone: &TimeZone| {
        zone.following(from).next().is_none_or(|next| next.timestamp() > to).then(|| zone.to_offset(from))
    };
    Some(zones.iter().map(steady).collect::<Option<BTreeSet<_>>>()?.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steady_offsets_are_those_of_each_hour_of_their_day() {
        // Samoa skipped a whole day in 2011.
        let zones = ["Europe/Berlin", "Africa/Lagos", "Pacific/Apia", "Australia/Lord_Howe"]
            .map(|name| TimeZone::get(name).unwrap());
        let mut steady_days = 0;
        for day in jiff::civil::date(2011, 1, 1).series(jiff::Span::new().days(1)).take(400) {
            let Some(steady) = steady_offsets(&zones, day) else { continue };
            steady_days += 1;
            for time in (0..24).map(|hour| DateTime::from(day.at(hour, 59, 59, 0))) {
                let found = BTreeSet::from_iter(zones.iter().map(|zone| time.offsets_in(zone).unwrap()));
                assert_eq!(
                    Vec::from_iter(found),
                    Vec::from_iter(steady.iter().map(|offset| (*offset, None))),
                    "{day}"
                );
            }
        }
        assert!((360..385).contains(&steady_days), "{steady_days}");
    }
}
