//! Writing and verifying a trail, beside plain file operations on the same bytes.

use std::fs::{self, File};
use std::hint::black_box;
use std::io::{Read, Write};
use std::path::PathBuf;

use trail::Position;
use trail::model::RowList;

use crate::fingerprint::Fingerprint;
use crate::home::Home;
use crate::inputs::{Packed, open_trail, trail_in};
use crate::measure::{self, Sample, in_turn};
use crate::results::{Comparison, Target};
use crate::{Bench, Result};

/// Large enough that system calls do not count, and small enough to stay in the processor's cache.
pub const BUFFER_BYTES: usize = 256 << 10;

pub fn write(bench: &Bench) -> Result<Vec<Comparison>> {
    let Bench { home, inputs, .. } = bench;
    let (passes, mut rows) = (inputs.rows / inputs.sample_rows(), RowList::default());
    let (sample, mut expected) = (Packed::new(&inputs.sample, &mut rows), Fingerprint::default());
    std::iter::repeat_n(&inputs.sample, passes)
        .flatten()
        .for_each(|committed| expected.add_exactly(committed));
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..bench.runs {
        home.empty("written")?;
        let (mut trail, mut syncs) = (open_trail(home, "written")?, Vec::new());
        ours.push(measure::work(|| {
            for _ in 0..passes {
                syncs.extend(sample.write(&inputs.table, &mut trail)?);
            }
            Ok(trail.sync().map(drop)?)
        })?);
        Fingerprint::of_trail(trail_in(home, "written"))?.expect(expected)?;
        theirs.push(write_plainly(home, &syncs)?);
    }
    let names = ["trail writing", "write and fdatasync of the same bytes"];
    Ok(vec![Comparison::new("s", Target::AtMost(1.25), names, (ours, theirs))])
}

fn write_plainly(home: &Home, syncs: &[Position]) -> Result<Sample> {
    let files = home.files("written")?.iter().map(fs::read).collect::<std::io::Result<Vec<_>>>()?;
    let mut out = PlainFile::create(home)?;
    measure::work(|| {
        for (seqno, bytes) in (0..).zip(&files) {
            let ends = syncs.iter().filter(|sync| sync.seqno.0 == seqno).map(|sync| sync.rba.0 as usize);
            let mut start = 0;
            for end in ends.chain([bytes.len()]) {
                out.file.write_all(&bytes[start..end])?;
                out.sync()?;
                start = end;
            }
        }
        Ok(())
    })
}

pub fn verify(bench: &Bench) -> Result<Vec<Comparison>> {
    let (home, files) = (&bench.home, bench.home.files("dirdat")?);
    let ours = |_| {
        let sample = measure::program(home, &home.command("trail verify dirdat/or"))?;
        let verdict = home.read("stdout")?.replace(',', "");
        if verdict.contains(&format!(" {} changes", bench.inputs.rows)) {
            Ok(sample)
        } else {
            Err(verdict.into())
        }
    };
    let samples =
        in_turn(bench.runs, ours, |_| measure::work(|| checksum_of(&files).map(|crc| _ = black_box(crc))))?;
    let names = ["trail verify", "reading the same files through crc32fast"];
    Ok(vec![Comparison::new("s", Target::AtMost(2.0), names, samples)])
}

pub fn checksum_of(files: &[PathBuf]) -> Result<u32> {
    let mut crc = crc32fast::Hasher::new();
    read_files(files, |bytes| {
        crc.update(bytes);
        Ok(())
    })?;
    Ok(crc.finalize())
}

pub fn read_files(files: &[PathBuf], mut take: impl FnMut(&[u8]) -> Result) -> Result {
    files.iter().try_for_each(|path| read_all(File::open(path)?, &mut take))
}

pub fn read_all(mut source: impl Read, mut take: impl FnMut(&[u8]) -> Result) -> Result {
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        match source.read(&mut buffer)? {
            0 => return Ok(()),
            count => take(&buffer[..count])?,
        }
    }
}

/// The file that a baseline writes.
pub struct PlainFile {
    file: File,
    unsynced: usize,
}

impl PlainFile {
    pub fn create(home: &Home) -> Result<Self> {
        home.empty("plain")?;
        Ok(Self { file: File::create(home.path("plain/file"))?, unsynced: 0 })
    }

    pub fn write_and_sync_every(&mut self, limit: usize, bytes: &[u8]) -> Result {
        self.file.write_all(bytes)?;
        self.unsynced += bytes.len();
        if self.unsynced >= limit { self.sync() } else { Ok(()) }
    }

    pub fn sync(&mut self) -> Result {
        self.unsynced = 0;
        Ok(self.file.sync_data()?)
    }
}
