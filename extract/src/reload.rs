//! Requests to load a table again. Each waits in a file of its own until the trail has noted it, so that a command
//! can make one whether or not the group runs.

use std::path::PathBuf;

use bincode::{Decode, Encode};
use groups::text::plural;
use groups::{Folder, GroupName, Home, Program};
use params::Params;
use trail::model::{TableName, UtcTime};
use trail::{CheckpointFile, Error, IoContext, Result, Stored, disk};

use crate::emitter::Emitter;
use crate::source::Source;

const NOTE_PREFIX: &str = "reload:";
const EXTENSION: &str = "reload";

#[derive(Encode, Decode)]
struct Request(Vec<TableName>);

impl Stored for Request {
    const NAME: &'static str = "request to load tables again";
    const TAG: [u8; 4] = *b"XRLD";
    const VERSION: u16 = 1;
}

/// The parameters of a group that can load a table again.
pub fn parameters(home: &Home, group: &GroupName) -> Result<Params> {
    let params = home.parameters_of(Program::Extract, group)?;
    params.findings.check()?;
    if !params.source.has_database() || !params.extract.source_files.is_empty() || params.source.is_table {
        return Err(Error::usage(format!("{group} does not follow a database, so it cannot load a table again")).hint(
            "Name the extract that has the login. Or load the table with a SOURCEISTABLE extract and a SPECIALRUN.",
        ));
    }
    Ok(params)
}

/// For the captured tables that the pattern names. Says what it has asked for.
pub fn request(home: &Home, group: &GroupName, (pattern, tables): (&str, Vec<TableName>)) -> Result<String> {
    let what = match &tables[..] {
        [] => {
            return Err(Error::usage(format!("{group} captures no table that `{pattern}` names"))
                .hint("Write it as in a TABLE statement, such as APP.ORDERS."));
        }
        [only] => only.to_string(),
        all => plural(all.len() as u64, "table"),
    };
    let name = format!("{}-{}.{EXTENSION}", UtcTime::now().0, std::process::id());
    CheckpointFile::new(disk::os(), home.group_file(Folder::Checkpoints, group, &name))
        .store(&Request(tables))?;
    Ok(format!("{group} will load {what} again as soon as it runs and has caught up."))
}

pub(crate) fn request_files(home: &Home, group: &GroupName) -> Result<Vec<PathBuf>> {
    let folder = home.path(Folder::Checkpoints.name());
    let names = disk::os().list(&folder).if_present("list", &folder)?.into_iter().flatten();
    let is_request =
        |name: &String| name.split('.').next() == Some(group.as_str()) && name.ends_with(EXTENSION);
    Ok(names.filter(is_request).map(|name| folder.join(name)).collect())
}

fn key(table: &TableName) -> String {
    format!("{NOTE_PREFIX}{:?}", (&table.catalog, &table.owner, &table.name))
}

/// Has the trail remember that the table is to be loaded again.
pub fn note(out: &mut Emitter, table: &TableName) {
    out.set_note(&key(table), Some(&Request(vec![table.clone()])));
}

pub fn is_noted(out: &Emitter, table: &TableName) -> bool {
    out.has_note(&key(table))
}

pub fn forget(out: &mut Emitter, table: &TableName) {
    out.set_note(&key(table), None::<&Request>);
}

/// The tables that are to be loaded again. Call it between transactions.
pub fn pending(
    source: &mut dyn Source,
    out: &mut Emitter,
    group: Option<&GroupName>,
) -> Result<Vec<TableName>> {
    let files = group.map(|group| request_files(out.run().home(), group)).transpose()?;
    for path in files.into_iter().flatten() {
        let file = CheckpointFile::<Request>::new(disk::os(), path);
        file.load()?.iter().flat_map(|request| &request.0).for_each(|table| note(out, table));
        crate::driver::settle(source, out, false)?;
        file.remove()?;
    }
    Ok(out.notes::<Request>(NOTE_PREFIX)?.into_iter().flat_map(|request| request.0).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_is_read() {
        testkit::assert_sample("extract-reload-1", &[Request(vec![TableName::new("APP", "ORDERS")])]);
    }
}
