//! The subcommands of `extract` that are about binary redo logs.

use std::path::PathBuf;

use clap::Args;
use groups::Home;
use oracle_source::redo_logs::{Inspection, inspect};
use trail::Result;
use trail::model::{LogAddress, Scn};

use crate::out::Out;

#[derive(Args)]
pub struct Inspect {
    /// An archived redo log
    log: PathBuf,
    /// A JSON dictionary, to name the objects
    #[arg(long, value_name = "FILE")]
    tables: Option<PathBuf>,
    /// Shows the record at this redo address, such as 0x00000f.00000244.0168
    #[arg(long, alias = "rba", value_parser = redo_address)]
    address: Option<LogAddress>,
    /// Shows the records at this SCN
    #[arg(long)]
    scn: Option<Scn>,
    /// Shows the records that change the object with this number
    #[arg(long, value_name = "N")]
    object: Option<u32>,
}

fn redo_address(text: &str) -> Result<LogAddress, &'static str> {
    oracle_source::redo_logs::parse_address(text)
        .ok_or("write it as messages do: 0x, then sequence.block.offset in hexadecimal")
}

impl Inspect {
    pub fn run(self, home: &Home, out: &mut Out) -> Result<()> {
        let (Self { address, scn, object, .. }, dictionary) =
            (&self, self.tables.as_ref().map(|path| home.path(path)));
        let inspection =
            Inspection { dictionary: dictionary.as_deref(), address: *address, scn: *scn, object: *object };
        let outcome = inspect(&home.path(&self.log), &inspection, &mut |text| out.buffered(text.as_bytes()));
        out.flush().and(outcome)
    }
}
