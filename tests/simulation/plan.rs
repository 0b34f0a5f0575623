//! What a seed decides before the run: the set-up, and what the source commits.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use fastrand::Rng;
use testkit::{TestChange, delete, insert, table, update};
use trail::TrailPath;
use trail::model::TableDef;

pub static TABLES: LazyLock<[Arc<TableDef>; 2]> = LazyLock::new(|| {
    ["A", "B"].map(|name| table(&format!("S.{name}(ID NUMBER KEY, BORN NUMBER, N NUMBER)")))
});

#[derive(Debug)]
pub struct Plan {
    pub trail: TrailPath,
    pub roll_size: u64,
    /// The source logs keys only, and the row store completes the images.
    pub has_row_store: bool,
    /// A former trail of this name has left its record of the durable end.
    pub follows_old_trail: bool,
    /// If not, the replicat reads the extract's own trail, on its host.
    pub is_shipped: bool,
    /// Finished files go to a store like HDFS.
    pub is_remote: bool,
    /// A consumer takes finished files away.
    pub is_collected: bool,
    pub is_compressed: bool,
    /// A second handler, which commits at its own pace.
    pub has_database: bool,
    pub max_file_size: u32,
}

impl Plan {
    pub fn new(random: &mut Rng) -> Self {
        let is_single = random.u8(..10) == 0;
        Self {
            trail: if is_single {
                TrailPath::Single("dirdat/or".into())
            } else {
                TrailPath::Series("dirdat/or".into())
            },
            roll_size: [200, 350, 600, 2000][random.usize(..4)],
            has_row_store: random.u8(..4) == 0,
            follows_old_trail: random.u8(..4) == 0,
            is_shipped: random.u8(..3) > 0,
            is_remote: random.u8(..3) == 0,
            is_collected: random.u8(..5) == 0,
            is_compressed: random.u8(..4) == 0,
            has_database: random.u8(..3) == 0,
            max_file_size: [40, 100, 1000][random.usize(..3)],
        }
    }
}

pub struct SourceChange {
    /// With the key and the columns that it sets.
    pub logged: TestChange,
    pub whole: TestChange,
    /// A change of the same size with another value, for a transaction that is taken back.
    pub false_twin: TestChange,
    /// Takes the twin's place before a row store, which would refuse an old image that is not the row's.
    pub false_insert: TestChange,
    /// Its record in a file. No two changes have the same after image.
    pub line: String,
}

/// Transaction `n` of the source is `testkit::transaction(n)`.
pub fn script(random: &mut Rng) -> Vec<Vec<SourceChange>> {
    let (mut rows, mut serial) = (BTreeMap::new(), 100);
    let mut change = |random: &mut Rng| {
        let key @ (which, id) = (random.usize(..2), random.u8(1..4));
        let table = &TABLES[which];
        serial += 1;
        let image = |born, value| format!("{id}|{born}|{value}");
        let (logged, whole, false_twin, shown) = match rows.remove(&key) {
            None => {
                rows.insert(key, (serial, serial));
                let new = image(serial, serial);
                (insert(table, &new), insert(table, &new), insert(table, &image(999, 999)), new)
            }
            Some((born, value)) if random.u8(..4) == 0 => {
                let (old, false_twin) = (image(born, value), delete(table, &image(999, 999)));
                (delete(table, &id.to_string()), delete(table, &old), false_twin, old)
            }
            Some((born, value)) => {
                rows.insert(key, (born, serial));
                let logged = update(table, &id.to_string(), &format!("{id}|<absent>|{serial}"));
                let (old, new) = (image(born, value), image(born, serial));
                (logged, update(table, &old, &new), update(table, &old, &image(999, 999)), new)
            }
        };
        SourceChange {
            logged,
            whole,
            false_twin,
            false_insert: insert(table, &image(999, 999)),
            line: shown.replace('|', ","),
        }
    };
    let transaction = |_| {
        let size = if random.u8(..6) == 0 { random.usize(6..12) } else { random.usize(..3) };
        (0..size).map(|_| change(random)).collect()
    };
    (0..9).map(transaction).collect()
}
