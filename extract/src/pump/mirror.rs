//! `PASSTHRU`: a pump that ships its source's bytes as they are, and writes no trail of its own.

use std::time::Duration;

use groups::Task;
use params::{Output, Pattern};
use ship::Outbound;
use trail::{Error, Event, Position, Rba, Reader, Result, Start, TrailPath, disk};

use crate::driver::NO_OPEN_TRANSACTIONS;
use crate::group::{Begin, mirrors};
use crate::job::Job;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Why the pump cannot be a mirror.
pub fn obstacle(job: &Job<'_>, source: &TrailPath) -> Result<Option<String>> {
    let (params, home) = (job.params, job.run.home());
    let (outputs, group) = (&params.extract.outputs, job.run.name().map_or("", |name| name.as_str()));
    let any = |test: &dyn Fn(&Output) -> bool| outputs.iter().any(test);
    let is_single = |trail: &TrailPath| matches!(trail, TrailPath::Single(_));
    let takes_whole_schema = |pattern: &Pattern| pattern.like().is_some_and(|(_, table)| table == "%");
    let obstacles = [
        (params.remote.has_nopassthru, "the file also has NOPASSTHRU"),
        (any(&|output| output.remote.is_none()), "one of its trails is local"),
        (
            any(&|output| is_single(&output.trail) != is_single(source)),
            "a series of files and a single file differ",
        ),
        (any(&|output| !output.selection.is_verbatim()), "it filters or changes records"),
        (any(&|output| !output.selection.patterns().all(takes_whole_schema)), "it selects single tables"),
        (any(&|output| output.decrypts || !matches!(output.key(), Ok(None))), "it changes the encryption"),
        (ship::outbox(home, group).exists(), "it began without doing so"),
    ];
    if let Some((_, obstacle)) = obstacles.into_iter().find(|(applies, _)| *applies) {
        return Ok(Some(obstacle.to_owned()));
    }
    if mirrors(home, group, source)?.iter().any(|hold| hold.acknowledged.is_some()) {
        return Ok(None);
    }
    first_start_obstacle(job, source)
}

/// Looks at what the source holds now.
fn first_start_obstacle(job: &Job<'_>, source: &TrailPath) -> Result<Option<String>> {
    let begin = job.checkpoint.begin;
    let start = if let Begin::Position(position) = begin { Start::At(position) } else { Start::First };
    let open = || Reader::new(disk::os(), source.clone(), None, start);
    let skips_part = match begin {
        Begin::Resume => false,
        Begin::Position(Position { rba, .. }) => rba != Rba(0),
        _ => matches!(open().read()?, Event::Begin { transaction, .. } if !begin.admits(transaction)),
    };
    if skips_part {
        return Ok(Some(format!("it is to begin at {begin}, and a mirror begins with a file")));
    }
    let selections: Vec<_> = job.params.extract.outputs.iter().map(|output| &output.selection).collect();
    let mut reader = open();
    if reader.seek()?.is_some() || selections.iter().all(|selection| selection.patterns().next().is_none()) {
        return Ok(None);
    }
    let tables = reader.skim_definitions()?;
    let is_left_out = |name| {
        selections.iter().any(|selection| selection.patterns().next().is_some() && !selection.selects(name))
    };
    Ok(tables
        .iter()
        .find(|table| is_left_out(&table.name))
        .map(|table| format!("it does not select {}", table.name)))
}

pub fn run(job: &Job<'_>, source: &TrailPath) -> Result<()> {
    let (run, extract) = (job.run, &job.params.extract);
    run.describe(source, extract.outputs.iter().map(|output| &output.trail));
    let first =
        if let Begin::Position(position) = job.checkpoint.begin { Some(position.seqno) } else { None };
    let outbound = Outbound::passing_through(run, job.params, source, first)?;
    let has_size = extract.outputs.iter().any(|output| output.roll_size.is_some())
        || job.checkpoint.trails.iter().any(|trail| trail.roll_size.is_some() || trail.first_seqno.is_some());
    if has_size || extract.roll_age.is_some() {
        tracing::info!(
            "a mirror has the files of its source, so their size, age and first number have no effect here"
        );
    }
    outbound.ship_during(|| {
        while !job.options.until_end && run.stop().sleep(POLL_INTERVAL) {
            let Some(request) = run.next_request() else { continue };
            let answer = match request.task {
                Task::ShowTransactions => Ok(NO_OPEN_TRANSACTIONS.to_owned()),
                Task::Rollover => Err(Error::data(
                    "a mirror rolls when its source does; send ROLLOVER to the extract that writes that",
                )),
            };
            request.reply(answer);
        }
        Ok(())
    })
}
