//! Parquet, whose conversion has a thread that `tests/simulation` cannot schedule.

use parquet::file::reader::SerializedFileReader;
use parquet::record::RowAccessor;
use parquet::record::reader::RowIter;
use testkit::Fault;

use super::Site;
use super::faults::{TRANSACTIONS, deliver};

const PARQUET: &str = "format=parquet format.metaColumnsTemplate=${optype[op]} \
    pathMappingTemplate=out/${tableName} fileNameMappingTemplate=part.parquet";

#[test]
fn a_power_loss_at_any_call_leaves_each_row_once() {
    let whole = Site::new(0, PARQUET);
    deliver(&whole, Box::new(whole.local_store())).unwrap();
    let expected: Vec<_> = (0..2 * TRANSACTIONS).map(|row| (row % TRANSACTIONS).to_string()).collect();
    for (call, seed) in (0..whole.disk.calls()).flat_map(|call| [call; 3]).zip(0..) {
        let site = Site::new(seed, PARQUET);
        site.disk.fail_after(call, Fault::Crash);
        deliver(&site, Box::new(site.local_store())).unwrap_err();
        site.disk.lose_power();
        deliver(&site, Box::new(site.local_store())).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let rows = site.files().into_values().flat_map(|file| {
            let reader = SerializedFileReader::new(bytes::Bytes::from(file));
            RowIter::from_file_into(Box::new(reader.unwrap_or_else(|error| panic!("seed {seed}: {error}"))))
        });
        let values: Vec<_> = rows.map(|row| row.unwrap().get_string(1).unwrap().clone()).collect();
        assert_eq!(values, expected, "seed {seed}");
    }
}
