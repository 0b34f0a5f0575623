//! `extract dictionary`

use redo::Dictionary;
use redo::dictionary::Partition;

use super::Site;
use super::simulated::Simulated;
use super::simulated::tables::{Table, Type, object_of};
use super::simulated::views::CONTAINER;
use crate::live::{redo_dictionary, selections};

fn read(database: &Simulated, tables: &str) -> trail::Result<Dictionary> {
    let params = Site::new(tables).params();
    redo_dictionary::read(database, &selections(&params))
}

#[test]
fn it_gives_the_numbers_and_stored_places_of_the_selected_tables() {
    for is_cdb in [false, true] {
        let database = Simulated::new(2);
        let orders = Table::new("ORDERS", &[("NOTE", Type::Text), ("BODY", Type::Clob)], &["ID"]);
        let orders = Table { partitioned_by: Some("ID".into()), unused_columns: 1, ..orders };
        let object = object_of(database.state().engine.create(orders)) as u32;
        database.state().engine.create(Table::new("OTHER", &[], &[]));
        database.state().is_cdb = is_cdb;
        database.state().login_container = if is_cdb { "CDB$ROOT" } else { "SIM" };

        let catalog = if is_cdb { format!("{CONTAINER}.") } else { String::new() };
        let earliest = database.state().engine.scn;
        let written = read(&database, &format!("TABLE {catalog}RT.OR*;")).unwrap().to_json();
        let dictionary = Dictionary::parse(written.as_bytes()).unwrap();
        assert!((earliest..=database.state().engine.scn).contains(&dictionary.scn));
        assert_eq!((&dictionary.threads[..], &*dictionary.charset), (&[1, 2][..], "AL32UTF8"));
        let [table] = &dictionary.tables[..] else { panic!("{written}") };
        assert_eq!(
            (table.con_id.0, table.obj, table.owner_id),
            (if is_cdb { 3 } else { 0 }, object, Some(107))
        );
        assert_eq!(table.partitions, [Partition { obj: object + 5000, dataobj: Some(object + 6000) }]);

        let def = table.definition(dictionary.container_name(table.con_id));
        let columns: Vec<_> =
            def.columns.iter().map(|column| format!("{} {}", column.name, column.data_type)).collect();
        assert_eq!((def.name.to_string(), def.key), (format!("{catalog}RT.ORDERS"), vec![0]));
        assert_eq!(columns, ["ID NUMBER", "NOTE VARCHAR2(200)", "BODY CLOB"]);
        let stored: Vec<_> = table.storage().columns.into_iter().map(|column| column.name).collect();
        assert_eq!(stored, [None, Some("ID".into()), Some("NOTE".into()), Some("BODY".into())]);

        assert!(
            read(&database, &format!("TABLE {catalog}RT.NONE;"))
                .unwrap_err()
                .message()
                .starts_with("no table")
        );
    }
}
