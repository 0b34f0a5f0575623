//! GoldenGate's trail files.

use goldengate_source::{Defgen, Next, Reader};
use testkit::{OggFile, OggRecord};
use trail::Result;

use super::assert_readable;

pub fn trails() -> Vec<Vec<u8>> {
    let trail = |is_little_endian| {
        let mut file = OggFile::with(0, 5, 0, is_little_endian);
        let columns = [
            ("ID*", 134, 3, 2, 10, 2),
            ("V", 64, 0, 1, 9, 0),
            ("N", 64, 2, 2, 50, 0),
            ("AT", 192, 0, 12, 19, 0),
        ];
        file.define(1, "A.B", &columns);
        file.metadata(3, 1, "A.C", Vec::new());
        let values = [Some(vec![0; 8]), None, Some(file.text("-1.5")), Some(b"2024-02-29:10:00:00".into())];
        let row = file.image(&Vec::from_iter((0..).zip(values)));
        let records = [
            (5, 0, row.clone()),
            (115, 1, [file.text(&row), row.clone()].concat()),
            (134, 2, file.unified(&row, &row)),
        ];
        for (io_type, trans_ind, data) in records {
            file.push(&OggRecord {
                io_type,
                trans_ind,
                table: (1, ""),
                data,
                scn: 7,
                ..OggRecord::default()
            });
        }
        file.restart();
        file.bytes
    };
    vec![trail(false), trail(true)]
}

pub fn read(input: &[u8]) -> bool {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let read_all = || -> Result<()> {
        let mut reader = Reader::new(&[file.path().to_owned()], None, Defgen::default(), false)?;
        loop {
            match reader.advance()? {
                Next::Halt(_) => return Ok(()),
                Next::Whole(transaction) => reader.changes(
                    &transaction,
                    |_| true,
                    |fault| fault,
                    |found| {
                        found.change.before.into_iter().chain(found.change.after).for_each(assert_readable);
                        Ok(())
                    },
                )?,
                _ => {}
            }
        }
    };
    read_all().is_ok()
}
