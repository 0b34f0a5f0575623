//! Each layout, spelt out. `tests/e2e/formats.rs` has other people's readers judge them.

mod avro;
mod connect;
mod golden;
mod text;

use std::path::Path;

use jiff::tz::TimeZone;
use params::{Findings, Properties};
use tempfile::TempDir;
use testkit::TestChange;
use trail::model::{Change, RowId, Scn, UtcTime};
use trail::{Position, Rba, Result, Seqno};

use super::{Clock, Context, Destination, Encoder, Format, Mode, Operation, read_with_clock};

/// 2024-05-01 10:00:05.123456 UTC
const NOW: UtcTime = UtcTime(1_714_557_605_123_456);
const ROW_ID: &str = "AAAF3OAAAAAAAMLAAG";

/// Offers `change` as the only one of transaction 1, at sequence 43 and RBA 1500.
pub(crate) fn with_operation<T>(change: &TestChange, run: impl FnOnce(&Operation) -> T) -> T {
    run(&Operation {
        transaction: &testkit::transaction(1),
        table: &change.table,
        change: &Change { row_id: RowId::parse(ROW_ID), ..change.at(Scn(1009)) },
        position: Position { seqno: Seqno(43), rba: Rba(1500) },
        index: 0,
        is_last: true,
        order: None,
    })
}

struct Bench {
    home: TempDir,
    format: Option<Box<dyn Format>>,
    findings: Findings,
}

impl Bench {
    /// Blanks part the properties. Those that do not begin with `g` are the handler's.
    fn new(properties: &str, destination: Destination, clock: Clock) -> Self {
        let line =
            |line: &str| format!("{}{line}\n", if line.starts_with('g') { "" } else { "gg.handler.h." });
        let properties =
            Properties::parse(Path::new("h.props"), &properties.split(' ').map(line).collect::<String>());
        let (home, root) = (TempDir::new().unwrap(), properties.scope(""));
        let handler = root.scope("gg.handler.h.");
        handler.text("topicName");
        let context = Context {
            root,
            home: home.path(),
            group: "REP",
            destination,
            mode: Mode::read(&handler),
            subjects_need_names: false,
        };
        let format = read_with_clock(&handler, &context, clock);
        Self { format, findings: properties.finish(), home }
    }

    #[track_caller]
    fn of(properties: &str) -> Self {
        Self::to(Destination::Messages, properties)
    }

    #[track_caller]
    fn to(destination: Destination, properties: &str) -> Self {
        let bench = Self::new(properties, destination, Clock::new(TimeZone::UTC, || NOW));
        bench.findings.check().unwrap();
        bench
    }

    fn format(&self) -> &dyn Format {
        self.format.as_deref().unwrap()
    }

    fn with_encoder<T>(&self, change: &TestChange, run: impl FnOnce(&mut dyn Encoder, &Operation) -> T) -> T {
        let mut encoder = self.format().plan(&change.table).unwrap();
        with_operation(change, |operation| run(&mut *encoder, operation))
    }

    fn encode(&self, change: &TestChange) -> Result<Vec<u8>> {
        self.with_encoder(change, |encoder, operation| {
            let mut out = b"kept".to_vec();
            let result = match encoder.must_split(operation)? {
                true => operation
                    .change
                    .halves()
                    .iter()
                    .try_for_each(|half| encoder.encode(&operation.with(half), &mut out)),
                false => encoder.encode(operation, &mut out),
            };
            assert!(out.starts_with(b"kept") && (result.is_ok() || out.len() == 4));
            result.map(|()| out.split_off(4))
        })
    }

    #[track_caller]
    fn text(&self, change: &TestChange) -> String {
        String::from_utf8(self.encode(change).unwrap()).unwrap()
    }

    #[track_caller]
    fn fault(&self, change: &TestChange) -> String {
        self.encode(change).unwrap_err().to_string()
    }

    fn schema(&self, change: &TestChange) -> serde_json::Value {
        self.with_encoder(change, |encoder, _| serde_json::from_str(&encoder.schema().unwrap().text).unwrap())
    }
}

#[test]
fn pairings_and_options_that_make_no_sense_are_refused() {
    use Destination::{Files, Messages, Registry};
    for (properties, destination, reason) in [
        ("format=avro_op_ocf", Messages, "only the filewriter and hdfs"),
        ("format=sequencefile", Messages, "only the filewriter and hdfs"),
        ("format=avro_op mode=tx", Registry, "needs mode=op"),
        ("format=xml mode=op", Registry, "no schema to register"),
        ("mode=op", Registry, "no schema to register"),
        ("format=debezium mode=tx", Messages, "so it needs op"),
        ("format=confluent format.converter=json", Registry, "written as avro"),
        ("format=confluent format.lob.topic.name.template=lobs", Messages, "${columnName}"),
        ("format=confluent format.lob.topic.name.template=${columnName}", Files, "need the kafka handler"),
        ("format=avro_op_ocf format.wrapMessageInGenericAvroMessage=true", Files, "already names"),
        ("format=avro_op format.encoding=latin1", Messages, "always UTF-8"),
        ("format=json format.encoding=UTF-16", Messages, "extends ASCII"),
        ("format=json format.release=21c format.includeOpType=false", Messages, "from 21c on"),
        ("format=json format.metaColumnsTemplate=${optpye}", Messages, "Did you mean ${optype}"),
        ("format=json format.metaColumnsTemplate=${csn[a]},${xid[a]}", Messages, "named `a`"),
        ("format=json format.fieldDelimiter=|", Messages, "no such property"),
        ("format.fieldDelimiter=\\t", Files, "CDATA[\\t]"),
        ("format=jsno", Messages, "json"),
        ("goldengate.userexit.timestamp=Mars/Olympus", Messages, "utc, local"),
        ("gg.format.timestamp=yyyyZ", Messages, "with no zone"),
        ("gg.contentreplaceregex=[", Messages, "not a regular expression"),
    ] {
        let bench = Bench::new(properties, destination, Clock::system());
        let reasons: Vec<_> = bench.findings.refused().map(|finding| &finding.reason).collect();
        assert!(matches!(reasons[..], [only] if only.contains(reason)), "{properties}: {reasons:?}");
    }
}

#[test]
fn the_release_follows_the_property_names_unless_it_is_set() {
    for (properties, note) in [
        ("format=json", "19c's layout;"),
        ("format=json TopicName=t", "12.2's layout, since the handler has topicName"),
        ("format=json gg.handler.other.fileSuffix=.txt", "19c's layout;"),
        ("format=json TopicName=t format.release=19c", "19c's layout, as gg.handler.h.format.release says"),
    ] {
        let bench = Bench::of(properties);
        assert!(bench.format().about().description.contains(note), "{}", bench.format().about().description);
    }
}

#[test]
fn an_unavailable_value_stops_every_layout_unless_the_user_lets_it_go_missing() {
    let table = testkit::table("S.T(ID NUMBER(5) KEY, N VARCHAR2(5))");
    let [lost, absent] = ["1|<unavailable>", "1|<absent>"].map(|row| testkit::insert(&table, row));
    for name in ["avro_op", "avro_row", "json", "json_row", "delimitedtext", "xml", "debezium", "confluent"] {
        let fault = Bench::of(&format!("format={name}")).fault(&lost);
        assert!(
            fault.contains("column S.T.N") && fault.contains("unavailableValueHandling=missing"),
            "{fault}"
        );
        let with = |option: &str| Bench::of(&format!("format={name} format.{option}"));
        let [lost, absent] = [
            with("unavailableValueHandling=missing").encode(&lost),
            with("missingValueHandling=null").encode(&absent),
        ];
        assert_eq!(lost.unwrap(), absent.unwrap(), "{name}");
    }
}

#[test]
fn a_column_that_was_not_logged_stops_each_layout_that_would_show_null() {
    let table = testkit::table("S.T(ID NUMBER(5) KEY, N VARCHAR2(5), M VARCHAR2(5))");
    for name in [
        "avro_row",
        "debezium",
        "confluent",
        "debezium format.converter=avro",
        "confluent format.converter=avro",
    ] {
        let bench = Bench::of(&format!("format={name}"));
        for change in [
            testkit::insert(&table, "1|a"),
            testkit::update(&table, "1|a", "1|b"),
            testkit::delete(&table, "1|a"),
        ] {
            let fault = bench.fault(&change);
            let words = ["column S.T.M", "FULLROWS", "missingValueHandling=null"];
            assert!(words.iter().all(|word| fault.contains(word)), "{name}: {fault}");
        }
        bench.encode(&testkit::truncate(&table)).unwrap();
    }
}

#[test]
fn schemas_are_written_to_dirdef_and_old_ones_kept_on_request() {
    let bench = Bench::of("format=avro_op format.versionSchemas=true");
    for literal in ["S./../T(A DATE)", "S./../T(A DATE)", "S./../T(A DATE, B DATE)"] {
        let mut table = (*testkit::table(literal)).clone();
        table.name = trail::model::TableName::new("S", "/../T");
        bench.format().plan(&table).unwrap();
    }
    let newest = std::fs::read_to_string(bench.home.path().join("dirdef/S.%2F..%2FT.avsc")).unwrap();
    assert!(newest.contains("B_isMissing"));
    assert_eq!(std::fs::read_dir(bench.home.path().join("dirdef/history")).unwrap().count(), 1);
}
