//! What one run of an extract is to do: its parameters, its trails, and where it was told to begin.

use std::path::PathBuf;

use bincode::{Decode, Encode};
use groups::Run;
use params::{Params, SourceBegin, Spelling};
use ship::Outbound;
use trail::model::UtcTime;
use trail::{Error, Result, Seqno, Stored, WriterOptions};

use crate::emitter::{Emitter, PLACEMENT_NOTE, Target};
use crate::group::{Begin, Checkpoint, check_first_seqno};

#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    /// Ends at the source's present end instead of following it.
    pub until_end: bool,
    pub report_file: Option<PathBuf>,
    /// Of a trail that has no file yet.
    pub first_seqno: Option<Seqno>,
}

/// What a group's checkpoint said when its trails were last written.
#[derive(Default, PartialEq, Encode, Decode)]
struct Placement {
    begin: Begin,
    epoch: UtcTime,
    rollover: UtcTime,
}

impl Stored for Placement {
    const NAME: &'static str = "extract's record of where it was told to begin";
    const TAG: [u8; 4] = *b"XPLC";
    const VERSION: u16 = 1;
}

pub struct Job<'a> {
    pub run: &'a Run,
    pub params: &'a Params,
    pub options: &'a RunOptions,
    pub checkpoint: Checkpoint,
}

impl Job<'_> {
    /// For a source that is no export. `source` says what it is.
    pub fn refuse_export_settings(&self, source: &str) -> Result<()> {
        if self.params.extract.is_filtered {
            return Err(Error::usage(format!("only exports can be filtered, and the source is {source}"))
                .hint("Remove --filtered-export (FILTEREDEXPORT)."));
        }
        if self.params.extract.spelling == Spelling::default() {
            return Ok(());
        }
        Err(Error::usage(format!(
            "the spelling of dates and numbers matters only to exports, and the source is {source}"
        ))
        .hint("Remove --date-order, --first-year, --short-dates and --decimal-comma, or their parameters."))
    }

    pub(crate) fn outbound(&self) -> Result<Outbound> {
        Outbound::plan(self.run, self.params, |trail| {
            // A row store that cannot be read now may need any file.
            let store = crate::full_rows::observe(trail);
            store.map_or(Some(Seqno(0)), |store| {
                store.map(|(totals, _)| totals.position.unwrap_or_default().seqno)
            })
        })
    }

    /// `PASSTHRU` needs no `TABLE`.
    fn selection_of(&self, output: &params::Output) -> Result<params::Selection> {
        let takes_all = self.params.remote.passthru && output.selection.patterns().next().is_none();
        if takes_all { params::Selection::from_patterns(&[""; 0]) } else { Ok(output.selection.clone()) }
    }

    /// If the group has been positioned since the trails were written, their progress is forgotten.
    /// Also gives where the group was last told to begin.
    pub(crate) fn open_trails(&self, outbound: &Outbound) -> Result<(Emitter, Begin)> {
        let Params { extract, source, digits, .. } = self.params;
        let targets = extract.outputs.iter().enumerate().map(|(index, output)| {
            let added = self
                .checkpoint
                .added_trail(self.run.home(), output.trail.path())
                .cloned()
                .unwrap_or_default();
            self.options.first_seqno.map(|first| check_first_seqno(&output.trail, first)).transpose()?;
            let options = WriterOptions {
                first_seqno: self.options.first_seqno.or(added.first_seqno).unwrap_or_default(),
                roll_size: output.roll_size.or(added.roll_size).unwrap_or(WriterOptions::default().roll_size),
                roll_age: extract.roll_age,
                digits: *digits,
            };
            Ok(Target {
                trail: outbound.local_trail(index).clone(),
                options,
                selection: self.selection_of(output)?,
                key: output.key()?,
                is_plain: output.decrypts,
            })
        });
        let mut out = Emitter::open(self.run, targets.collect::<Result<_>>()?)?;
        let Checkpoint { begin, epoch, rollover, .. } = self.checkpoint;
        let stored: Option<Placement> = out.note(PLACEMENT_NOTE)?;
        if stored.as_ref().is_some_and(|stored| stored.rollover < rollover) {
            out.roll()?;
        }
        let from_file = source.begin.map_or(Begin::Resume, |begin| match begin {
            SourceBegin::Now => Begin::Resume,
            SourceBegin::Time(time) => Begin::Time(time),
            SourceBegin::Scn(scn) => Begin::Scn(scn),
        });
        // Files have no present moment, so BEGIN NOW does not move a group that reads them.
        let stays = matches!(begin, Begin::Now(_)) && !extract.source_files.is_empty();
        let placement = match stored {
            Some(stored) if self.checkpoint.is_continued_by(stored.epoch) || stays => {
                // Files that do not reach back to a start are found out only once it is stored.
                let is_revocable = begin == Begin::Resume && !extract.source_files.is_empty();
                if [Begin::Resume, stored.begin].contains(&from_file) {
                    Placement { rollover, ..stored }
                } else if is_revocable && out.are_trails_empty()? {
                    tracing::info!("the trail is still empty, so it begins anew at {from_file}");
                    out.start_over()?;
                    Placement { begin: from_file, rollover, ..stored }
                } else {
                    let way = match self.run.name() {
                        Some(_) => "`extract alter` moves a group",
                        None => "to begin there, mine into a new trail",
                    };
                    tracing::warn!(
                        "the trail has a position already, so it does not begin at {from_file}; {way}"
                    );
                    Placement { rollover, ..stored }
                }
            }
            Some(_) => {
                tracing::info!("the group was positioned, so it begins anew at {begin}");
                out.start_over()?;
                Placement { begin, epoch, rollover }
            }
            None => {
                Placement { begin: if begin == Begin::Resume { from_file } else { begin }, epoch, rollover }
            }
        };
        out.set_note(PLACEMENT_NOTE, Some(&placement));
        Ok((out, placement.begin))
    }
}
