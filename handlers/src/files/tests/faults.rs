//! Files that others remove. Crashes and power losses are left to `tests/simulation` and `power_loss.rs`.

use testkit::{insert, table};
use trail::disk::Access;
use trail::{Error, IoContext, Result};

use super::{LocalStore, PLAIN, Site, Store};
use crate::{Occasion, Staged, Staging};

pub(super) const TRANSACTIONS: usize = 9;

/// Stands for HDFS: files are copied to it, and the reply to a rename may be lost.
struct Remote {
    store: LocalStore,
    loses_replies: bool,
}

impl Store for Remote {
    fn describe(&self, folder: &str) -> String {
        folder.to_owned()
    }

    fn staging(&self) -> Staging {
        Staging::Uploaded
    }

    fn upload(&mut self, Staged { local: spool, hidden }: Staged<'_>) -> Result<()> {
        let (disk, path, mut bytes) = (&self.store.disk, self.store.home.join(hidden), vec![0; 4096]);
        let mut copy = || {
            let len = disk.open(spool, Access::Read)?.read_at(0, &mut bytes)?;
            disk.open(&path, Access::Create)?.write_at(0, &bytes[..len])
        };
        copy().doing("copy", spool)
    }

    fn exists(&mut self, path: &str) -> Result<bool> {
        self.store.exists(path)
    }

    fn read(&mut self, path: &str) -> Result<Option<Vec<u8>>> {
        self.store.read(path)
    }

    fn replace(&mut self, path: &str, content: &[u8]) -> Result<()> {
        self.store.replace(path, content)
    }

    fn publish(&mut self, file: Staged<'_>, to: &str, replaces: bool) -> Result<bool> {
        let renamed = self.store.publish(file, to, replaces)?;
        if self.loses_replies { Err(Error::unreachable("no reply")) } else { Ok(renamed) }
    }
}

fn site(seed: u64) -> Site {
    let names = "pathMappingTemplate=out/${tableName} fileNameMappingTemplate=part.csv";
    Site::new(seed, &format!("{PLAIN} {names} compression=gzip maxFileSize=28"))
}

pub(super) fn deliver(site: &Site, store: Box<dyn Store>) -> Result<()> {
    let tables = ["S.A(N NUMBER)", "S.B(N NUMBER)"].map(table);
    let mut run = site.start_with(store)?;
    while run.next < TRANSACTIONS {
        run.transaction(&tables.each_ref().map(|table| insert(table, &run.next.to_string()))).map(drop)?;
        if run.next % 2 == 0 {
            run.commit(Occasion::Idle)?;
        }
    }
    run.commit(Occasion::Finish).map(drop)
}

#[test]
fn an_unfinished_file_that_was_removed_or_cut_stops_the_group() {
    for (content, words) in [(None, "is gone"), (Some(b"x"), "has 1 of the")] {
        let site = site(0);
        let mut run = site.start();
        run.send(&[insert(&table("S.A(N NUMBER)"), "0")]);
        run.commit(Occasion::Idle).unwrap();
        let spool = site
            .disk
            .files()
            .into_keys()
            .find(|path| path.extension().is_some_and(|it| it == "open"))
            .unwrap();
        match content {
            Some(content) => site.disk.put(&spool, content),
            None => site.disk.shared().remove(&spool).unwrap(),
        }
        let fault = site.start_with(Box::new(site.local_store())).err().unwrap().to_string();
        assert!(fault.contains(words) && fault.contains("out/A/part.csv.gz"), "{fault}");
    }
}

#[test]
fn a_file_that_vanishes_as_it_gets_its_name_needs_the_users_word() {
    let mut site = site(0);
    let remote = |site: &Site, loses_replies| Box::new(Remote { store: site.local_store(), loses_replies });
    deliver(&site, remote(&site, true)).unwrap_err();
    let taken = site.files().pop_first().unwrap().0;
    site.disk.shared().remove(&site.home.path().join(&taken)).unwrap();
    let fault = deliver(&site, remote(&site, false)).unwrap_err().to_string();
    assert!(fault.contains(&taken) && fault.contains("gg.handler.h.filesAreCollected=true"), "{fault}");
    site.properties.push_str(" filesAreCollected=true");
    deliver(&site, remote(&site, false)).unwrap();
}
