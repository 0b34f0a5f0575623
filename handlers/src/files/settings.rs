//! The properties that the filewriter and hdfs handlers share.

use std::time::Duration;

use params::Scope;

use super::framing::Codec;
use crate::Context;
use crate::format::{self, Container, Destination, Format, Mode};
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

/// What differs between the two handlers.
pub(crate) struct Defaults {
    pub folder: &'static str,
    /// Turns a path as it was written into one within the store.
    pub within_store: fn(&str) -> &str,
}

pub(crate) const PATH_KEYS: [&str; 5] = [
    "rootFilePath",
    "pathMappingTemplate",
    "movePathMappingTemplate",
    "schemaFilePath",
    super::receipt::FOLDER_KEY,
];

/// For keys that name a place on this host.
pub(super) fn refuse_urls(scope: &Scope, keys: &[&str]) {
    for key in keys {
        scope.parsed(key, trail::disk::refuse_url);
    }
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

impl Settings {
    pub fn read(scope: &Scope, context: &Context, defaults: &Defaults) -> Option<Self> {
        let group = context.host.group.as_deref().unwrap_or("SPECIALRUN");
        let mode = Mode::read(scope);
        let (root, home) = (context.root.clone(), &context.host.home);
        let format = format::read(
            scope,
            &format::Context { root, home, group, destination: Destination::Files, mode },
        );
        let about = format.as_ref().map(|format| format.about().clone()).unwrap_or_default();

        let is_by_table = scope.flag("partitionByTable").unwrap_or(!about.is_one_stream);
        let rolls_on_new_definition = scope.flag("rollOnMetadataChange").unwrap_or(!about.is_one_stream);
        let container = read_container(scope, about.container);
        if about.is_one_stream && is_by_table {
            scope.reject(
                "partitionByTable",
                "a commit must follow the changes of all tables, so it must be false",
            );
        } else if container == Container::Avro && !about.is_one_stream {
            for (key, is_on) in
                [("partitionByTable", is_by_table), ("rollOnMetadataChange", rolls_on_new_definition)]
            {
                if !is_on {
                    scope.reject(key, "an Avro container file has one schema, so it must be true");
                }
            }
        }
        let codec = scope.choice("compression", &CODECS).unwrap_or(Codec::None);
        match (container, codec) {
            (Container::None, Codec::Snappy) => scope.reject("compression", "plain files take gzip or zstd"),
            (Container::Sequence, Codec::Snappy | Codec::Zstd) => {
                scope.reject("compression", "a SequenceFile takes deflate");
            }
            _ => {}
        }

        let extension = if container == Container::Sequence { "seq" } else { about.extension };
        let (folder_text, name_text) = read_paths(scope, defaults, is_by_table, extension);
        let parse = |(key, text): (&str, &str)| {
            let template = Template::parse(text, &template::Context { group, usage: Usage::File });
            // With no such key the text is the default, which is valid.
            scope.parsed(key, |_| template.clone()).or(template.ok())
        };
        let (folder, name) = (parse((folder_text.0, &folder_text.1)), parse((name_text.0, &name_text.1)));
        let schema_folder = scope.text("schemaFilePath").map(defaults.within_store);
        let schema_folder = schema_folder.and_then(|text| parse(("schemaFilePath", text)));
        let is_bare_avro = about.is_avro && container != Container::Avro;
        let has_schema_beside = scope.flag("schemaBesideData").unwrap_or(is_bare_avro);
        if !about.has_schema {
            for key in ["schemaFilePath", "schemaBesideData"] {
                scope.no_effect(key, "no schema is made");
            }
        }
        read_unsupported_keys(scope);
        let interval = |key| scope.duration(key).filter(|interval| !interval.is_zero());
        let (max_age, max_pause) = (interval("fileRollInterval"), interval("inactivityRollInterval"));
        let max_size = scope.size("maxFileSize").unwrap_or(1 << 30);
        let max_open = scope.number::<std::num::NonZeroUsize>("maxOpenFiles").map_or(1000, usize::from);
        Some(Self {
            format: format?,
            mode,
            container,
            codec,
            folder_text: folder_text.1,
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

fn read_container(scope: &Scope, of_format: Container) -> Container {
    let kinds = [("DataStream", Container::None), ("SequenceFile", Container::Sequence)];
    match (of_format, scope.choice("fileType", &kinds)) {
        (Container::None, Some(chosen)) => chosen,
        (Container::Avro, Some(Container::Sequence)) | (Container::Sequence, Some(Container::None)) => {
            scope.reject("fileType", "the format is itself another kind of file");
            of_format
        }
        _ => of_format,
    }
}

/// A template's text, and the property to blame for a fault in it.
type TemplateText = (&'static str, String);

/// The templates of the folder and the name under which a file ends up.
fn read_paths(
    scope: &Scope,
    defaults: &Defaults,
    is_by_table: bool,
    extension: &str,
) -> (TemplateText, TemplateText) {
    let actions = [
        ("none", Some((false, false))),
        ("move", Some((true, false))),
        ("rename", Some((false, true))),
        ("move-rename", Some((true, true))),
        ("delete", None),
    ];
    let action = scope.choice("finalizeAction", &actions);
    if action == Some(None) {
        scope.refuse(
            "finalizeAction",
            "no event handler runs here, so deleting a file would lose its changes",
        );
    }
    let (moves, renames) = action.flatten().unwrap_or_default();
    let choose = |is_final: bool, first: &'static str, last: &'static str| {
        if is_final {
            scope
                .no_effect(first, &format!("a file is hidden until it is finished, and then {last} applies"));
            return (last, scope.required(last));
        }
        scope.no_effect(last, "finalizeAction does not ask for it");
        (first, scope.text(first).filter(|text| !text.is_empty()))
    };
    let (folder_key, folder) = choose(moves, "pathMappingTemplate", "movePathMappingTemplate");
    let (name_key, name) = choose(renames, "fileNameMappingTemplate", "fileRenameMappingTemplate");

    let (root, suffix) = (scope.text("rootFilePath").map(defaults.within_store), scope.text("fileSuffix"));
    let is_12_2 = root.is_some() || suffix.is_some();
    let table =
        if is_12_2 { "${toLowerCase[${fullyQualifiedTableName}]}" } else { "${fullyQualifiedTableName}" };
    let folder = match (folder.map(defaults.within_store), root.unwrap_or(defaults.folder)) {
        (Some(folder), _) if root.is_none() => (folder_key, folder.to_owned()),
        (Some(folder), root) => (folder_key, format!("{root}/{}", folder.trim_start_matches('/'))),
        (None, root) if is_12_2 && is_by_table => ("rootFilePath", format!("{root}/{table}")),
        (None, root) => ("rootFilePath", root.to_owned()),
    };
    let name = match name {
        Some(name) => {
            scope.no_effect("fileSuffix", &format!("{name_key} gives the whole name"));
            (name_key, name.to_owned())
        }
        None => {
            let suffix = suffix.map_or_else(|| format!(".{extension}"), str::to_owned);
            let stem = if is_by_table { table } else { "${groupName}" };
            ("fileSuffix", format!("{stem}_${{currentTimestamp}}{suffix}"))
        }
    };
    (folder, name)
}

fn read_unsupported_keys(scope: &Scope) {
    scope.no_effect("fileWriteActiveSuffix", "an unfinished file has a hidden name of its own");
    if scope.flag("rollOnShutdown") == Some(false) {
        scope.no_effect("rollOnShutdown", "open files are always finished when the replicat stops");
    }
    if scope.text("eventHandler").is_some_and(|name| !name.is_empty()) {
        let reason =
            "event handlers are not supported; use type=hdfs, or have a job pick up the finished files";
        scope.refuse("eventHandler", reason);
    }
}
