//! Unfinished files outlive a kill or an outage, and the properties may be edited before the next start.

use trail::disk::folder_of;
use trail::{CheckpointFile, Error, IoContext, Result};

use super::ledger::{FileState, Ledger, Unfinished};

const ADVICE: &str = "Put the properties back as they were, and start and stop the replicat once, which finishes \
    those files. Then make the change.";

fn first_unfinished(state: &FileState) -> Option<&Unfinished> {
    state.files.iter().find(|file| file.len > 0)
}

impl Ledger {
    /// The store that the state was written for, unless it may be this one. A cluster's address may change.
    pub(super) fn other_store<'a>(&self, state: &'a FileState) -> Option<&'a String> {
        let (now, is_hadoop) =
            (self.store.url(""), |url: &str| url.starts_with("hdfs:") || url.starts_with("viewfs:"));
        state.store.as_ref().filter(|then| **then != now && !(is_hadoop(then) && is_hadoop(&now)))
    }

    /// Their paths would mean other places in this store.
    pub fn refuse_other_store(&self, state: &FileState) -> Result<()> {
        let now = self.store.url("");
        match self.other_store(state).zip(first_unfinished(state)) {
            Some((then, file)) => Err(Error::usage(format!(
                "{then}{} is unfinished, and the handler now writes to {}",
                file.path,
                if now.is_empty() { "this host" } else { &now }
            ))
            .hint(ADVICE)),
            None => Ok(()),
        }
    }

    /// Nobody would finish the files of a step that is no longer kept.
    pub fn refuse_stranded_steps(&self) -> Result<()> {
        let Some(first) = self.chain.first() else { return Ok(()) };
        let (folder, stem) = (folder_of(first), first.file_stem().unwrap_or_default().to_string_lossy());
        for name in self.disk.list(folder).if_present("list", folder)?.unwrap_or_default() {
            let path = folder.join(&name);
            let is_step = name.starts_with(&format!("{stem}.")) && name.ends_with(".files");
            if !is_step || self.chain[1..].contains(&path) {
                continue;
            }
            let state = CheckpointFile::<FileState>::new(self.disk.clone(), path.clone()).load()?;
            if let Some(file) = state.as_ref().and_then(first_unfinished) {
                return Err(Error::usage(format!(
                    "{} lists the unfinished {}, and its step in the chain of event handlers keeps no files now",
                    path.display(),
                    file.path
                ))
                .hint(ADVICE));
            }
        }
        Ok(())
    }
}
