//! A bar on standard error for long reads of a trail. It shows only on a terminal, and not at once.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use trail::{Position, Result, Seqno};

use crate::trail_files::FileRange;

const QUIET_FOR: Duration = Duration::from_millis(500);

pub struct Progress {
    bar: ProgressBar,
    sizes: Vec<(Seqno, u64)>,
    /// Until the bar shows.
    started: Option<Instant>,
}

impl Progress {
    pub fn new(range: &FileRange) -> Result<Self> {
        let sizes = range.sizes()?;
        let style =
            ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left");
        let bar = ProgressBar::with_draw_target(
            Some(sizes.iter().map(|(_, size)| size).sum()),
            ProgressDrawTarget::hidden(),
        )
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear);
        Ok(Self { bar, sizes, started: Some(Instant::now()) })
    }

    pub fn at_byte(&mut self, bytes: u64) {
        if self.started.take_if(|started| started.elapsed() >= QUIET_FOR).is_some() {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.set_position(bytes);
    }

    pub fn at(&mut self, position: Position) {
        let before = self.sizes.iter().take_while(|(seqno, _)| *seqno < position.seqno);
        self.at_byte(before.map(|(_, size)| size).sum::<u64>() + position.rba.0);
    }

    /// Takes the bar off the screen while `print` writes there.
    pub fn hidden_for<T>(&self, print: impl FnOnce() -> T) -> T {
        self.bar.suspend(print)
    }
}
