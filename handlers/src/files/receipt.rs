//! The copy of a file handler's state that lies with its files.
//!
//! The state in `dirchk` may be lost or restored without the output, or the output without it. So before any file
//! gets its final name, the state is also written beside it, and a start goes by that copy if the two disagree.

use trail::disk::folder_of;
use trail::{Error, IoContext, Result, Stored};

use super::ledger::{FileState, Ledger};
use super::store::Staging;

pub(super) const FOLDER_KEY: &str = "receiptDirectory";

pub(super) struct Receipt {
    /// In the store.
    pub path: String,
    /// The property that moves it.
    pub key: String,
}

/// The folder, with its final slash, under which all the template's paths lie.
pub(super) fn folder_above(template: &str) -> String {
    let fixed = template.split_once("${").map_or(template, |(fixed, _)| super::split_folder(fixed).0);
    // As in the files' own paths: a bucket would take these steps for names.
    let steps = fixed.split('/').filter(|step| !matches!(*step, "" | "."));
    steps.fold(if fixed.starts_with('/') { "/" } else { "" }.to_owned(), |folder, step| folder + step + "/")
}

impl Ledger {
    pub fn read_receipt(&mut self) -> Result<Option<FileState>> {
        let Some(Receipt { path, .. }) = &self.receipt else { return Ok(None) };
        let Some(bytes) = self.store.read(path)? else { return Ok(None) };
        let receipt = FileState::from_bytes(&bytes).map_err(|error| match error.kind() {
            trail::Kind::Damaged => {
                error.at(path).hint("Remove it if dirchk is the newest. Else restore it.")
            }
            _ => error.at(path),
        })?;
        // To delete a group and remove its files is how operators begin anew.
        let is_given_up = receipt.is_of_deleted_group
            && self.collected_key.is_some()
            && !self.store.exists(&receipt.last_finished)?;
        Ok((!is_given_up).then_some(receipt))
    }

    /// Gives the state a new receipt, unless a crash has kept the last one from being written. Save it before writing.
    pub fn number_receipt(&mut self) -> Result<()> {
        if let Some(receipt) = self.receipt.as_ref().filter(|_| self.state.receipt_before.is_none()) {
            let state = &mut self.state;
            state.receipt_before = Some(std::mem::replace(&mut state.receipt, self.disk.random_id()?));
            state.local_receipt = (self.store.staging() == Staging::InPlace).then(|| receipt.path.clone());
        }
        Ok(())
    }

    pub fn write_receipt(&mut self) -> Result<()> {
        let Some(Receipt { path, key }) = &self.receipt else { return Ok(()) };
        self.state.receipt_before = None;
        self.store.replace(path, &self.state.to_bytes()).map_err(|error| match error.kind() {
            trail::Kind::Unreachable => error,
            _ => error.hint(format!(
                "That file says what the output holds. Let this user write it, or name another folder with {key}."
            )),
        })
    }

    /// Which of the two describes the output.
    pub fn true_state(&mut self, local: FileState) -> Result<FileState> {
        let Some(mut receipt) = self.read_receipt()? else {
            return self.check_without_receipt(&local).map(|()| local);
        };
        let is_current = local.receipt == receipt.receipt || local.receipt_before == Some(receipt.receipt);
        if is_current && self.lacking_spool(&local)?.is_none() {
            return Ok(local);
        }
        let path = self.receipt.as_ref().map_or("", |receipt| &receipt.path).to_owned();
        if let Some(file) = self.lacking_spool(&receipt)? {
            if is_current {
                return Ok(local);
            }
            let state = self.state_file();
            return Err(Error::data(format!(
                "{state} is not the state that {path} was written with, and the unfinished {file} is gone"
            ))
            .hint(format!(
                "Restore the folder of that state from the same moment as the output. Or remove {path} and the files \
                 that were finished after the state was written: their changes are then delivered again."
            )));
        }
        tracing::warn!("the file handler's state is not that of its output, so {path} counts");
        for file in local.files.iter().filter(|file| receipt.files.iter().all(|kept| kept.id != file.id)) {
            self.remove_local(file)?;
        }
        // Those that have had their names since may have been taken away.
        for file in std::mem::take(&mut receipt.files) {
            if file.final_path.is_none()
                || self.store.staging() == Staging::OnThisHost
                || self.is_staged(&file)?
            {
                receipt.files.push(file);
            }
        }
        Ok(FileState { is_of_deleted_group: false, ..receipt })
    }

    /// An empty folder may have been taken away whole. One with other files in it is a copy from before the first receipt.
    fn check_without_receipt(&mut self, local: &FileState) -> Result<()> {
        let was_written = local.receipt != [0; 16] && local.receipt_before.is_none();
        let Some((Receipt { path, .. }, key)) = self.receipt.as_ref().zip(self.collected_key.as_ref()) else {
            return Ok(());
        };
        if let Some(then) = self.other_store(local) {
            tracing::info!(
                "the output has moved; earlier files, such as {then}{}, stay where they are",
                local.last_finished
            );
            return Ok(());
        }
        if !was_written || self.store.exists(path)? || self.store.exists(&local.last_finished)? {
            return Ok(());
        }
        let cause =
            format!("{path} is gone, and so is the last file that was finished, {}", local.last_finished);
        let (receipt, is_own) = (self.home.join(path), |name: &String| {
            local.files.iter().any(|file| file.hidden().ends_with(name))
        });
        let names =
            self.disk.list(folder_of(&receipt)).if_present("list", folder_of(&receipt))?.unwrap_or_default();
        let is_file = |name: &&String| {
            !name.ends_with(".receipt") && !is_own(name) && folder_of(&receipt).join(name).is_file()
        };
        let state = self.state_file();
        if self.store.staging() != Staging::InPlace || !names.iter().any(|name| is_file(&name)) {
            tracing::warn!(
                "{cause}; unless a consumer has taken the files, stop the group and remove {state}: the next start says how to deliver again"
            );
            return Ok(());
        }
        Err(Error::data(cause).hint(format!(
            "If the folder was restored, empty it and remove {state}: the next start says how to deliver again. If \
             consumers take the files, set {key}=true."
        )))
    }

    /// The path of an unfinished file whose bytes are not all there.
    fn lacking_spool(&self, state: &FileState) -> Result<Option<String>> {
        for file in state.files.iter().filter(|file| file.len > 0 && file.final_path.is_none()) {
            if self.length(&self.spool(file))?.is_none_or(|len| len < file.len) {
                return Ok(Some(file.path.clone()));
            }
        }
        Ok(None)
    }
}
