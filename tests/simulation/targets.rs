//! What the replicat delivers to, beside local files: a store like HDFS, and a database in memory.

use std::path::Path;
use std::sync::Arc;

use handlers::{
    FileStore, Handler, Occasion, Operation, Recovered, Staged, Staging, StoredPosition, TableId, Written,
};
use trail::disk::{Access, SharedDisk};
use trail::model::TableDef;
use trail::{Error, IoContext, Kind, Result};

use crate::world::{Role, current};

/// Commits changes together with its position. Each change is its transaction's number and its index.
#[derive(Default)]
pub struct Database(Vec<(u32, u64)>);

impl Handler for Database {
    fn describe(&self) -> String {
        "a database".to_owned()
    }

    fn recover(&mut self) -> Result<Recovered> {
        Ok(current().record.borrow().database_position.clone().map_or(Recovered::Nothing, Recovered::At))
    }

    fn define(&mut self, _: TableId, _: &Arc<TableDef>) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, operation: &Operation<'_>) -> Result<Written> {
        self.0.push((operation.transaction.xid.key().2, operation.index));
        Ok(Written::Taken)
    }

    fn commit(&mut self, reached: &StoredPosition, _: Occasion) -> Result<StoredPosition> {
        let world = current();
        if world.is_dead(Role::Replicat) {
            return Err(Error::new(Kind::Io, "the process is dead"));
        }
        world.record.borrow_mut().database.append(&mut self.0);
        world.record.borrow_mut().database_position = Some(reached.clone());
        reply(reached.clone())
    }
}

/// Stands for HDFS. A reply may be lost after the work is done.
pub struct Remote(pub SharedDisk);

fn reply<T>(value: T) -> Result<T> {
    let world = current();
    if !world.mishap(20) {
        return Ok(value);
    }
    world.excuse(Role::Replicat);
    Err(Error::unreachable("the target's reply is lost"))
}

impl FileStore for Remote {
    fn describe(&self, folder: &str) -> String {
        folder.to_owned()
    }

    fn staging(&self) -> Staging {
        Staging::Uploaded
    }

    fn upload(&mut self, Staged { local: spool, hidden }: Staged<'_>) -> Result<()> {
        let mut bytes = vec![0; 4096];
        let len = self.0.open(spool, Access::Read).and_then(|file| file.read_at(0, &mut bytes));
        bytes.truncate(len.doing("read", spool)?);
        current().record.borrow_mut().remote.insert(hidden.into(), bytes);
        reply(())
    }

    fn exists(&mut self, path: &str) -> Result<bool> {
        Ok(current().record.borrow().remote.contains_key(Path::new(path)))
    }

    fn read(&mut self, path: &str) -> Result<Option<Vec<u8>>> {
        Ok(current().record.borrow().remote.get(Path::new(path)).cloned())
    }

    fn replace(&mut self, path: &str, content: &[u8]) -> Result<()> {
        current().record.borrow_mut().remote.insert(path.into(), content.to_vec());
        reply(())
    }

    fn publish(&mut self, Staged { hidden: from, .. }: Staged<'_>, to: &str, replaces: bool) -> Result<bool> {
        if !replaces && self.exists(to)? {
            return Ok(false);
        }
        let world = current();
        let bytes = world.record.borrow_mut().remote.remove(Path::new(from)).unwrap();
        world.record.borrow_mut().remote.insert(to.into(), bytes);
        reply(true)
    }
}
