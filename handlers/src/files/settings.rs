//! The properties that the filewriter and hdfs handlers share.

use std::time::Duration;

use params::Scope;

use super::framing::Codec;
use super::output::{Output, TemplateText};
use crate::Context;
use crate::format::{self, About, Container, Destination, Format, Mode};
use crate::template::{self, Template, Usage};

pub(super) struct Settings {
    pub format: Box<dyn Format>,
    pub mode: Mode,
    pub container: Container,
    pub codec: Codec,
    /// The folder's template as it was written.
    pub folder_text: String,
    pub folder: Template,
    pub name: Template,
    /// Added to a name that lacks it, since readers tell a compressed file by it.
    pub suffix: &'static str,
    pub schema_folder: Option<Template>,
    pub has_schema_beside: bool,
    pub is_by_table: bool,
    pub rolls_on_new_definition: bool,
    pub max_size: u64,
    pub max_age: Option<Duration>,
    pub max_pause: Option<Duration>,
    pub max_open: usize,
}

const CODECS: [(&str, Codec); 7] = [
    ("none", Codec::None),
    ("null", Codec::None),
    ("gzip", Codec::Deflate),
    ("deflate", Codec::Deflate),
    ("snappy", Codec::Snappy),
    ("zstd", Codec::Zstd),
    ("zstandard", Codec::Zstd),
];

/// An open file costs a line in the ledger, and no descriptor.
const MAX_OPEN: usize = 10_000;

pub(super) fn read_format(scope: &Scope, context: &Context) -> Option<Box<dyn Format>> {
    let group = context.host.group.as_deref().unwrap_or("SPECIALRUN");
    let (root, home, mode) = (context.root.clone(), &context.host.home, Mode::read(scope));
    format::read(
        scope,
        &format::Context {
            root,
            home,
            group,
            destination: Destination::Files,
            mode,
            subjects_need_names: false,
        },
    )
}

pub(super) fn is_by_table(scope: &Scope, about: &About) -> bool {
    scope.flag("partitionByTable").unwrap_or(!about.is_one_stream)
}

impl Settings {
    pub fn read(scope: &Scope, context: &Context, output: &Output) -> Option<Self> {
        let group = context.host.group.as_deref().unwrap_or("SPECIALRUN");
        let (mode, format) = (Mode::read(scope), read_format(scope, context));
        let about = format.as_ref().map(|format| format.about().clone()).unwrap_or_default();

        let is_by_table = is_by_table(scope, &about);
        let rolls_on_new_definition = scope.flag("rollOnMetadataChange").unwrap_or(!about.is_one_stream);
        let container = if output.parquet.is_some() {
            Container::Parquet
        } else {
            read_container(scope, about.container)
        };
        if about.is_one_stream && is_by_table {
            scope.reject(
                "partitionByTable",
                "a commit must follow the changes of all tables, so it must be false",
            );
        } else if matches!(container, Container::Avro | Container::Parquet) && !about.is_one_stream {
            for (key, is_on) in
                [("partitionByTable", is_by_table), ("rollOnMetadataChange", rolls_on_new_definition)]
            {
                if !is_on {
                    scope.reject(key, "this kind of file has one schema, so it must be true");
                }
            }
        }
        let codec = output
            .parquet
            .is_none()
            .then(|| scope.choice("compression", &CODECS))
            .flatten()
            .unwrap_or(Codec::None);
        match (container, codec) {
            (Container::None, Codec::Snappy) => scope.reject("compression", "plain files take gzip or zstd"),
            (Container::Sequence, Codec::Snappy | Codec::Zstd) => {
                scope.reject("compression", "a SequenceFile takes deflate");
            }
            _ => {}
        }

        let parse = |TemplateText { key, text }: &TemplateText| {
            let template = Template::parse(text, &template::Context { group, usage: Usage::File });
            // With no such key the text is the default, which is valid.
            template.clone().inspect_err(|_| drop(context.root.parsed(key, |_| template))).ok()
        };
        let (folder, name) = (parse(&output.folder), parse(&output.file_name));
        let schema_folder = output.path("schemaFilePath").filter(|_| about.has_schema);
        let schema_folder = schema_folder.and_then(|text| {
            parse(&TemplateText { key: output.scope.full_key("schemaFilePath"), text: text.to_owned() })
        });
        let is_bare_avro = about.is_avro && !matches!(container, Container::Avro | Container::Parquet);
        let has_schema_beside = scope.flag("schemaBesideData").unwrap_or(is_bare_avro) && about.has_schema;
        if !about.has_schema {
            output.scope.no_effect("schemaFilePath", "no schema is made");
            scope.no_effect("schemaBesideData", "no schema is made");
        }
        read_unsupported_keys(scope);
        let interval = |key| scope.duration(key).filter(|interval| !interval.is_zero());
        let (max_age, max_pause) = (interval("fileRollInterval"), interval("inactivityRollInterval"));
        let max_size = scope.size("maxFileSize").unwrap_or(1 << 30);
        let max_open = scope.number::<std::num::NonZeroUsize>("maxOpenFiles").map_or(MAX_OPEN, usize::from);
        Some(Self {
            format: format?,
            mode,
            container,
            codec,
            folder_text: output.folder.text.clone(),
            folder: folder?,
            name: name?,
            suffix: match (container, codec) {
                (Container::None, Codec::Deflate) => ".gz",
                (Container::None, Codec::Zstd) => ".zst",
                _ => "",
            },
            schema_folder,
            has_schema_beside,
            is_by_table,
            rolls_on_new_definition,
            max_size: if max_size == 0 { u64::MAX } else { max_size },
            max_age,
            max_pause,
            max_open,
        })
    }
}

pub(super) fn read_container(scope: &Scope, of_format: Container) -> Container {
    let kinds = [("DataStream", Container::None), ("SequenceFile", Container::Sequence)];
    match (of_format, scope.choice("fileType", &kinds)) {
        (Container::None, Some(chosen)) => chosen,
        (Container::Avro | Container::Parquet, Some(Container::Sequence))
        | (Container::Sequence, Some(Container::None)) => {
            scope.reject("fileType", "the format is itself another kind of file");
            of_format
        }
        _ => of_format,
    }
}

fn read_unsupported_keys(scope: &Scope) {
    scope.no_effect("fileWriteActiveSuffix", "an unfinished file has a hidden name of its own");
    if scope.flag("rollOnShutdown") == Some(false) {
        scope.no_effect("rollOnShutdown", "open files are always finished when the replicat stops");
    }
}
