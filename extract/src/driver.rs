//! The one loop around every source. It alone syncs, retries, answers operators and acknowledges.

use groups::{Backoff, Run, Task};
use trail::{Kind, Result};

use crate::emitter::Emitter;
use crate::job::Job;
use crate::source::{Plan, Poll, Source};

pub(crate) const NO_OPEN_TRANSACTIONS: &str =
    "This group reads only committed transactions, so none is open.";

/// Opens the trails, and ships them while the source runs.
pub fn drive(job: &Job<'_>, plan: Plan<'_>) -> Result<()> {
    let (run, outbound) = (job.run, job.outbound()?);
    let (mut out, begin) = job.open_trails(&outbound)?;
    out.claim(plan.method)?;
    if !job.params.extract.source_files.is_empty() {
        run.expects_no_heartbeats();
    }
    run.describe(&plan.description, job.params.extract.outputs.iter().map(|output| &output.trail));
    let source = &mut *(plan.open)(&mut out, begin)?;
    outbound.ship_during(|| {
        let polled = poll_until_end(run, source, &mut out);
        // What came before a fault is still written.
        let saved = if out.has_failed() { Ok(()) } else { settle(source, &mut out, true) };
        // A statement may have selected nothing only because of the fault.
        if polled.is_ok() {
            out.report_idle_statements();
        }
        let outcome = polled.and_then(|has_ended| saved.map(|()| has_ended));
        let finished = source.finish(&out, outcome.is_ok());
        let has_ended = outcome?;
        finished?;
        out.close(has_ended && !run.should_stop())
    })
}

/// Says whether the source has ended, and was not stopped.
fn poll_until_end(run: &Run, source: &mut dyn Source, out: &mut Emitter) -> Result<bool> {
    let mut backoff = Backoff::new(run);
    while !run.should_stop() {
        let poll = match source.poll(out) {
            Ok(poll) => poll,
            Err(error) if error.kind() == Kind::Unreachable && !out.has_failed() => {
                settle(source, out, false)?;
                backoff.wait(error)?;
                continue;
            }
            Err(error) => return Err(error),
        };
        backoff.reset();
        match poll {
            Poll::Ended => return Ok(true),
            Poll::More if out.is_sync_due() => checkpoint(source, out)?,
            Poll::More => {}
            Poll::CaughtUp | Poll::Waiting(_) => {
                settle(source, out, false)?;
                out.report_idle_statements();
                if let Poll::Waiting(reason) = poll {
                    run.waiting(reason)
                } else {
                    run.caught_up()
                }
                source.wait();
            }
        }
    }
    Ok(false)
}

/// Has all that was given made durable together with the source's position, and does not wait for that.
pub fn checkpoint(source: &mut dyn Source, out: &mut Emitter) -> Result<()> {
    start_sync(source, out, false)
}

/// A checkpoint that is durable on return.
pub fn settle(source: &mut dyn Source, out: &mut Emitter, is_last: bool) -> Result<()> {
    start_sync(source, out, is_last)?;
    out.await_sync()?;
    source.acknowledge()
}

fn start_sync(source: &mut dyn Source, out: &mut Emitter, is_last: bool) -> Result<()> {
    if !source.has_started() {
        return Ok(());
    }
    out.await_sync()?;
    source.acknowledge()?;
    source.save(out, is_last);
    out.sync()?;
    let (run, open) = (out.run().clone(), source.uncommitted());
    run.open_transactions(open.map(|open| open.totals()).unwrap_or_default());
    while let Some(request) = run.next_request() {
        let answer = match request.task {
            Task::Rollover => out.roll().map(|files| format!("Rolled over to {}.", files.join(", "))),
            Task::ShowTransactions => Ok(open.map_or(NO_OPEN_TRANSACTIONS.to_owned(), |open| open.listing())),
        };
        request.reply(answer.clone());
        answer?;
    }
    Ok(())
}
