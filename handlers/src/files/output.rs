//! One place where finished files are kept, and their names there.

use params::Scope;
use trail::disk;

use super::settings;
use super::store::{LocalStore, Store};
use crate::Context;
use crate::format::{About, Container};
use crate::lake::ParquetOptions;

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
        scope.parsed(key, disk::refuse_url);
    }
}

pub(crate) struct Destination {
    pub store: Box<dyn Store>,
    pub default_folder: &'static str,
    /// Turns a path as it was written into one within the store.
    pub within_store: fn(&str) -> &str,
}

impl Destination {
    pub(super) fn local(store: Box<dyn Store>) -> Self {
        Self { store, default_folder: "dirout", within_store: |path| path }
    }

    /// The bucket that the paths name, or else this host.
    pub(super) fn by_paths(scope: &Scope, context: &Context) -> Self {
        #[cfg(feature = "s3")]
        if let Some(bucket) = crate::objects::destination_by_paths(scope, context) {
            return bucket;
        }
        let idle = FinalizeAction::read(scope).idle_folder_key();
        PATH_KEYS.into_iter().filter(|key| *key != idle).for_each(|key| refuse_urls(scope, &[key]));
        Self::local(Box::new(LocalStore { disk: disk::os(), home: context.host.home.clone() }))
    }
}

/// A template's text, and the full key of the property to blame for a fault in it.
#[derive(Clone)]
pub(super) struct TemplateText {
    pub key: String,
    pub text: String,
}

pub(super) struct Output<'a> {
    /// Of the handler that writes it.
    pub name: String,
    /// The keys of that handler, or of an event handler.
    pub scope: Scope<'a>,
    pub destination: Destination,
    pub folder: TemplateText,
    pub file_name: TemplateText,
    pub is_avro_container: bool,
    pub parquet: Option<ParquetOptions>,
    /// `finalizeAction=delete`
    pub is_deleted: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct FinalizeAction {
    moves: bool,
    renames: bool,
    pub deletes: bool,
}

impl FinalizeAction {
    pub fn read(scope: &Scope) -> Self {
        let none = Self::default();
        let actions = [
            ("none", none),
            ("move", Self { moves: true, ..none }),
            ("rename", Self { renames: true, ..none }),
            ("move-rename", Self { moves: true, renames: true, ..none }),
            ("delete", Self { deletes: true, ..none }),
        ];
        scope.choice("finalizeAction", &actions).unwrap_or(none)
    }

    /// The one of the two folders in which no file ends up.
    pub fn idle_folder_key(self) -> &'static str {
        if self.moves { "pathMappingTemplate" } else { "movePathMappingTemplate" }
    }

    /// The key and the template of the folder, and of the name, under which a file ends up.
    pub fn templates<'a>(self, scope: &Scope<'a>) -> [(&'static str, Option<&'a str>); 2] {
        let choose = |is_final: bool, first: &'static str, last: &'static str| {
            if is_final {
                scope.no_effect(
                    first,
                    &format!("a file is hidden until it is finished, and then {last} applies"),
                );
                return (last, scope.required(last));
            }
            scope.no_effect(last, "finalizeAction does not ask for it");
            (first, scope.text(first).filter(|text| !text.is_empty()))
        };
        [
            choose(self.moves, "pathMappingTemplate", "movePathMappingTemplate"),
            choose(self.renames, "fileNameMappingTemplate", "fileRenameMappingTemplate"),
        ]
    }
}

impl<'a> Output<'a> {
    /// The handler's own files.
    pub fn read(scope: &Scope<'a>, context: &Context, about: &About, destination: Destination) -> Self {
        let (is_by_table, container) =
            (settings::is_by_table(scope, about), settings::read_container(scope, about.container));
        let (action, within_store) = (FinalizeAction::read(scope), destination.within_store);
        let [(folder_key, folder), (name_key, name)] = action.templates(scope);
        let (root, suffix) = (scope.text("rootFilePath").map(within_store), scope.text("fileSuffix"));
        let is_12_2 = root.is_some() || suffix.is_some();
        let table =
            if is_12_2 { "${toLowerCase[${fullyQualifiedTableName}]}" } else { "${fullyQualifiedTableName}" };
        let folder = match (folder.map(within_store), root.unwrap_or(destination.default_folder)) {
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
                let extension = if container == Container::Sequence { "seq" } else { about.extension };
                let suffix = suffix.map_or_else(|| format!(".{extension}"), str::to_owned);
                let stem = if is_by_table { table } else { "${groupName}" };
                ("fileSuffix", format!("{stem}_${{currentTimestamp}}{suffix}"))
            }
        };
        let [folder, file_name] =
            [folder, name].map(|(key, text)| TemplateText { key: scope.full_key(key), text });
        Self {
            name: context.name.to_owned(),
            scope: scope.clone(),
            destination,
            folder,
            file_name,
            is_avro_container: container == Container::Avro,
            parquet: (container == Container::Parquet).then(|| read_parquet(scope, "format", "compression")),
            is_deleted: action.deletes,
        }
    }

    /// One of [`PATH_KEYS`], within the store.
    pub fn path(&self, key: &str) -> Option<&'a str> {
        self.scope.text(key).map(self.destination.within_store)
    }
}

/// `chosen_by` is the key that asks for Parquet.
pub(super) fn read_parquet(scope: &Scope, chosen_by: &str, codec_key: &str) -> ParquetOptions {
    if !cfg!(feature = "parquet") {
        crate::handler_table::refuse_as_not_built(scope, chosen_by, "parquet");
    }
    ParquetOptions::read(scope, codec_key)
}
