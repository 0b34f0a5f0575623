//! Runs a program's own loop as a coroutine, so that it can be paused wherever it would wait.

#![allow(unsafe_code, reason = "a scheduler must be `Send`, and a coroutine's way out is not")]

use std::cell::Cell;

use corosensei::{Coroutine, CoroutineResult, Yielder};
use groups::{GroupName, Home, Run, RunSpec, Stop};
use trail::Result;
use trail::disk::{Scheduler, SharedDisk};

use crate::world::{Process, Step, World, current};

thread_local! {
    /// Of the innermost coroutine that is running.
    static WAY_OUT: Cell<*const Yielder<(), ()>> = const { Cell::new(std::ptr::null()) };
}

pub struct Coroutines;

impl Scheduler for Coroutines {
    fn lag(&self) -> usize {
        current().below(4)
    }

    fn pause(&self) {
        let way_out = WAY_OUT.get();
        // SAFETY: it is set only while its coroutine runs, and lives as long as that does.
        unsafe { way_out.as_ref() }.expect("only a program pauses").suspend(());
        WAY_OUT.set(way_out);
    }
}

pub struct Program {
    coroutine: Coroutine<(), (), Result<()>>,
    stop: Stop,
    /// Whether it ends by itself once it has done all.
    has_end: bool,
}

impl Program {
    pub fn start(
        (program, name): (groups::Program, Option<GroupName>),
        disk: SharedDisk,
        has_end: bool,
        work: impl FnOnce(&Run) -> Result<()> + 'static,
    ) -> Result<Option<Box<dyn Process>>> {
        let (spec, stop) = (RunSpec { program, name: name.as_ref(), report_file: None }, Stop::default());
        let run = Run::unreported(&Home::at(""), &spec, stop.clone(), disk);
        // A coroutine takes only a small closure.
        let work = Box::new(work);
        let coroutine = Coroutine::new(move |way_out: &Yielder<(), ()>, ()| {
            WAY_OUT.set(way_out);
            work(&run)
        });
        Ok(Some(Box::new(Self { coroutine, stop, has_end })))
    }

    fn resume(&mut self) -> CoroutineResult<(), Result<()>> {
        let outer = WAY_OUT.get();
        let resumed = self.coroutine.resume(());
        WAY_OUT.set(outer);
        resumed
    }
}

impl Process for Program {
    fn step(&mut self, world: &World) -> Result<Step> {
        if world.mishap(15) || world.is_calm() && !self.has_end {
            self.stop.request();
        }
        match self.resume() {
            CoroutineResult::Yield(()) => Ok(Step::Busy),
            CoroutineResult::Return(outcome) => {
                outcome.map(|()| if self.stop.is_requested() { Step::Stopped } else { Step::Done })
            }
        }
    }
}

/// Only a dead one is dropped. Each call to its disk fails, so it soon ends.
impl Drop for Program {
    fn drop(&mut self) {
        while self.coroutine.started() && !self.coroutine.done() {
            self.resume();
        }
    }
}
