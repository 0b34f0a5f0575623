//! Where a handler starts after its group was added or altered.

use handlers::StoredPosition;
use trail::{Bookmark, Kind, Missing, Position, Result, Seqno};

use super::finder::Found;
use super::{Resumer, advice};
use crate::checkpoint::{Consent, Placement};
use crate::origin::Origin;
use crate::survey::Survey;

impl Resumer<'_> {
    /// At the origin, with nothing delivered before it.
    pub(super) fn afresh(&self, placement: &Placement) -> Result<StoredPosition> {
        let origin = self.finder.place_of(self.origin)?;
        Ok(StoredPosition::at(placement.epoch, Bookmark::new(self.finder.trail, origin)))
    }

    /// `earlier` is how far the handler had got before. Also says whether that lies elsewhere now.
    pub(super) fn enter(
        &mut self,
        placement: &Placement,
        name: &str,
        earlier: StoredPosition,
        is_trial: bool,
    ) -> Result<(StoredPosition, bool)> {
        let (shared, consent) = (self.finder.shared, placement.consent);
        let Some(Found { bookmark: mut at, has_moved }) = self.find(&earlier.at, consent)? else {
            if !is_trial {
                let (trail, next) = (&shared.trail, earlier.at.next);
                tracing::warn!(
                    "{trail} does not lead to where handler {name} was, at {next}; it starts afresh as told"
                );
            }
            return Ok((self.afresh(placement)?, false));
        };
        let origin = Origin { position: Some(self.origin), gate: placement.origin.gate };
        let is_told =
            consent.accepts_gap || !has_moved && consent.skips_from.is_some_and(|from| from <= at.next);
        if !is_told && self.skips_changes(at.next, origin) {
            return Err(advice::gap(shared, &at, &origin));
        }
        if consent.repeats_duplicates || at.last().is_none() && self.origin <= at.next {
            let at = at.rewound_to(self.finder.place_of(self.origin)?);
            return Ok((StoredPosition { at, last_commit: None, ..earlier }, has_moved));
        }
        let start = self.origin.max(at.read_to());
        if start > at.next {
            at.skip_to(self.finder.place_of(start)?);
        } else if start < at.next {
            at.return_to(self.finder.place_of(start)?);
        }
        if !is_trial {
            self.report_duplicates(name, origin, start);
        }
        Ok((StoredPosition { at, ..earlier }, has_moved))
    }

    /// `None` if it is not there, and the operator has allowed for that.
    fn find(&mut self, bookmark: &Bookmark, consent: Consent) -> Result<Option<Found>> {
        let Consent { repeats_duplicates, accepts_gap, is_altered, .. } = consent;
        let gives_it_up = accepts_gap && bookmark.trail == self.finder.trail && bookmark.next < self.origin;
        // No other trail can lead to the end of an initial load.
        let is_of_load =
            is_altered && bookmark.next.seqno == Seqno::SINGLE && bookmark.newest_scn().is_none();
        match self.finder.locate(bookmark, !repeats_duplicates && !gives_it_up && !is_of_load) {
            Ok(Ok(found)) => Ok(Some(found)),
            Ok(Err(_)) if is_of_load => Ok(None),
            Ok(Err(Missing::BeginsAfter(_))) if accepts_gap => Ok(None),
            Ok(Err(Missing::OtherDatabase(_))) if accepts_gap || is_altered || repeats_duplicates => Ok(None),
            Ok(Err(Missing::NotReached | Missing::Differs(..))) if repeats_duplicates => Ok(None),
            Ok(Err(missing)) => Err(advice::missing(self.finder.shared, bookmark, &missing)),
            Err(error) if error.kind() == Kind::Damaged && gives_it_up => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// What cannot be read may hold changes.
    fn skips_changes(&self, from: Position, origin: Origin) -> bool {
        let mut survey = Survey::until_a_skip();
        let counted = survey.count(self.finder.reader_at(from), Origin::at(from), origin);
        survey.skipped.changes > 0 || counted.is_err() && from < self.origin
    }

    fn report_duplicates(&self, name: &str, origin: Origin, start: Position) {
        let mut survey = Survey::default();
        let is_complete = survey.count(self.finder.reader_at(self.origin), origin, Origin::at(start));
        if survey.skipped.changes > 0 {
            let (least, group) =
                (if matches!(is_complete, Ok(true)) { "" } else { "at least " }, self.finder.shared.group());
            tracing::info!(
                "duplicate suppression skipped {least}{} that handler {name} has had. To deliver them again, \
                 `replicat alter` the group once more and start it with NOFILTERDUPTRANSACTIONS: \
                 replicat run {group} --no-filter-duplicates",
                survey.skipped
            );
        }
    }
}
