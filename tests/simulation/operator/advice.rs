//! Reads a stop's hint, and does the first thing in it that applies.

use replicat::{From, Overrides};
use trail::Error;
use trail::model::Scn;

use crate::operator::{Operator, copy};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Advice {
    MoveToNewTrail,
    GoBackToPosition,
    MineOn,
    RestoreFiles,
    MineAgain,
    Reload,
}

pub const ALL: [Advice; 6] = [
    Advice::MoveToNewTrail,
    Advice::GoBackToPosition,
    Advice::MineOn,
    Advice::RestoreFiles,
    Advice::MineAgain,
    Advice::Reload,
];

impl Operator {
    pub fn follow(&mut self, stop: &Error) {
        let (hint, site) = (stop.next_step().expect("a stop has a hint"), &mut self.site);
        let advice = if hint.contains("If the trail was made anew: replicat alter rep --trail") {
            site.alter(From::First, Overrides::default()).unwrap();
            Advice::MoveToNewTrail
        } else if let Some((_, rest)) = hint.split_once("To deliver them: replicat alter rep --pos ") {
            site.alter(From::Position(rest[..20].parse().unwrap()), Overrides::default()).unwrap();
            Advice::GoBackToPosition
        } else if hint.contains("let it be mined up to there") && !self.is_mined {
            self.mine();
            Advice::MineOn
        } else if hint.contains("Restore the trail's earlier files") && !self.mines_again {
            copy(&self.root.path().join("archive"), site.trail.folder());
            Advice::RestoreFiles
        } else if hint.contains("mine the changes again into another trail") {
            self.make_trail_anew();
            self.site.alter(From::First, Overrides::default()).unwrap();
            Advice::MineAgain
        } else if hint.contains(
            "afresh, and go on from the load's SCN: replicat alter rep --after-scn SCN --accept-gap",
        ) {
            assert!(self.has_failed_over, "a reload is asked for, though the source has lost nothing");
            self.reload(hint.contains("--no-filter-duplicates"));
            Advice::Reload
        } else {
            panic!("the hint is of no use");
        };
        self.log.push(format!("  follows {advice:?}"));
        self.followed.push(advice);
    }

    fn reload(&mut self, no_filter_duplicates: bool) {
        self.mend_typos();
        self.targets.load(&self.site.source.rows());
        self.site
            .alter(
                From::AfterScn(Scn(self.site.source.scn())),
                Overrides { accepts_gap: true, takes_over: false },
            )
            .unwrap();
        self.site.source.work(&mut self.random);
        self.mine();
        self.site.deliver(no_filter_duplicates).unwrap();
    }
}
