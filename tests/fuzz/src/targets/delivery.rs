//! The handlers' properties, and the formats.

use std::path::Path;

use handlers::Host;
use handlers::format::{self, Context, Destination, Mode, Operation};
use params::Properties;
use trail::Entry;

use crate::{contents_in, scratch};

const FORMATS: [&str; 10] = [
    "avro_op",
    "avro_op\nh.format.enableDecimalLogicalType=true\nh.format.enableTimestampLogicalType=true",
    "avro_row",
    "json",
    "json_row",
    "delimitedtext",
    "delimitedtext_op",
    "xml",
    "debezium",
    "confluent",
];

const FILES: [&str; 2] = [
    "! comment\ngg.handlerlist = a,\\\n  b\ngg.handler.a.type:mirror\ngg.handler.a.url=postgres://u:p%40@localhost:1/d?sslmode=require\n\
     gg.handler.b.type changetable\ngg.handler.b.url=sqlite:t.db\ngg.handler.b.controlColumns=username$\n",
    "gg.handlerlist=f\ngg.handler.f.type=filewriter\ngg.handler.f.format=delimitedtext\ngg.handler.f.maxFileSize=1.5m\n\
     gg.handler.f.format.fieldDelimiter=CDATA[\\u0001\\t]\ngg.handler.f.format.metaColumnsTemplate=${optype[op]},${token.TK}\n\
     gg.handler.f.pathMappingTemplate=${toLowerCase[${tableName}]}/${opTimestamp[yyyy-MM-dd'T'HH]}/${columnValue[ID]}\n\
     goldengate.userexit.timestamp=utc+05:30\n",
];

pub fn property_files() -> Vec<Vec<u8>> {
    [contents_in(&testkit::repository().join("dirprm"), "props"), FILES.map(Vec::from).into()].concat()
}

/// Building a handler touches no target.
pub fn build_handlers(input: &[u8]) -> bool {
    let properties = Properties::parse(Path::new("/no-home/h.props"), &String::from_utf8_lossy(input));
    let host = Host { group: Some("REP".into()), home: "/no-home".into(), ..Host::default() };
    let (_, findings) = handlers::build(&properties, &host);
    findings.in_force();
    findings.check().is_ok()
}

/// The change may be refused, since nothing says that its values are of their columns' types.
pub(super) fn encode(entry: &Entry<'_>, choice: usize) {
    let text = format!("h.format={}\nh.mode=op", FORMATS[choice % FORMATS.len()]);
    let (properties, home) = (Properties::parse(Path::new("h.props"), &text), scratch());
    let root = properties.scope("");
    let (handler, destination) = (root.scope("h."), Destination::Messages);
    let context = Context {
        root,
        home: home.path(),
        group: "REP",
        destination,
        mode: Mode::Op,
        subjects_need_names: false,
    };
    let format = format::read(&handler, &context).unwrap();
    let Entry { position, transaction, index, table, ref change, .. } = *entry;
    let operation = Operation { transaction, table, change, position, index, is_last: true, order: None };
    if let Some(mut encoder) = format.plan(table).ok().filter(|_| format.carries(change.op)) {
        let mut out = Vec::new();
        drop((encoder.encode(&operation, &mut out), encoder.encode_key(&operation, &mut out)));
    }
}
