//! Finds bookmarks in the group's trail, and waits for files that are still to come.

use std::time::Instant;

use trail::{
    Bookmark, Error, Located, Locator, Missing, Place, Position, Reader, Result, Start, TrailId, Watcher,
};

use crate::board::Shared;

pub struct Finder<'a> {
    pub shared: &'a Shared,
    watcher: &'a mut Watcher,
    /// Of the files that are there now.
    pub trail: TrailId,
    /// A run that ends when it has caught up waits for nothing.
    may_wait: bool,
    /// Handlers mostly have one bookmark, and a search may be long.
    locators: Vec<Locator>,
}

pub struct Found {
    pub bookmark: Bookmark,
    pub has_moved: bool,
}

impl<'a> Finder<'a> {
    pub fn new(shared: &'a Shared, watcher: &'a mut Watcher, trail: TrailId, may_wait: bool) -> Self {
        Self { shared, watcher, trail, may_wait, locators: Vec::new() }
    }

    pub fn reader_at(&self, position: Position) -> Reader {
        let Shared { run, trail, .. } = self.shared;
        Reader::new(run.disk().clone(), trail.clone(), Some(self.trail), Start::At(position))
            .allowing_plain_changes(true)
    }

    pub fn place_of(&self, position: Position) -> Result<Place> {
        let mut reader = self.reader_at(position);
        let place = reader.seek()?.is_none().then(|| reader.place()).flatten();
        Ok(Place { position, fingerprint: place.and_then(|place| place.fingerprint) })
    }

    /// With `waits`, a trail that may yet grow that far is waited for.
    pub fn locate(&mut self, bookmark: &Bookmark, waits: bool) -> Result<Result<Found, Missing>> {
        let (Shared { run, trail, .. }, waits) = (self.shared, waits && self.may_wait);
        let known = self.locators.iter().position(|locator| locator.bookmark() == bookmark);
        let index = known.unwrap_or_else(|| {
            self.locators.push(Locator::new(run.disk().clone(), trail.clone(), self.trail, bookmark.clone()));
            self.locators.len() - 1
        });
        let sought = bookmark.last().map_or_else(|| bookmark.next.to_string(), ToString::to_string);
        let mut has_warned = false;
        while !run.should_stop() {
            let looked = Instant::now();
            match self.locators[index].poll()? {
                Located::InPlace => return Ok(Ok(Found { bookmark: bookmark.clone(), has_moved: false })),
                Located::Moved(bookmark) => return Ok(Ok(Found { bookmark, has_moved: true })),
                Located::Searching => {
                    run.waiting(format!("searching {trail} for {sought}"));
                    continue;
                }
                Located::Waiting(wait) if waits => run.waiting(wait),
                Located::Waiting(wait) => return wait.into_end().map(|()| Err(Missing::NotReached)),
                Located::Missing(missing) if waits && missing.may_pass() => {
                    let reason = format!(
                        "waiting for {trail} to reach {sought}, which a target holds already; {missing}"
                    );
                    if !std::mem::replace(&mut has_warned, true) {
                        tracing::warn!("{reason}");
                    }
                    run.waiting(reason);
                }
                Located::Missing(missing) => return Ok(Err(missing)),
            }
            self.watcher.wait(looked);
        }
        Err(Error::unreachable(format!("the group was stopped before {sought} was found in {trail}")))
    }
}
