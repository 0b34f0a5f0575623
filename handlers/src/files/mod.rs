//! The rolling writer behind the `filewriter` and `hdfs` handlers.
//!
//! A reader sees only whole files under their final names, and each change is in exactly one of them.
//! `ledger.rs` says how.

mod chain;
mod changed_settings;
mod forget;
mod framing;
mod ledger;
mod open_file;
mod output;
mod receipt;
mod records;
mod settings;
mod store;
#[cfg(test)]
mod tests;
#[cfg_attr(not(feature = "parquet"), path = "no_parquet.rs")]
mod to_parquet;
mod writer;

use params::{Properties, Scope};
use trail::disk::{self, SharedDisk};
use trail::{CheckpointFile, Result};

pub(crate) use self::forget::forget;
pub(crate) use self::ledger::split_folder;
use self::ledger::{FileState, Ledger};
#[cfg(feature = "s3")]
pub(crate) use self::output::FinalizeAction;
pub(crate) use self::output::{Destination, PATH_KEYS};
use self::output::{Output, refuse_urls};
use self::receipt::Receipt;
use self::settings::Settings;
pub use self::store::{LocalStore, Staged, Staging, Store};
use self::writer::RollingWriter;
use crate::template::path_safe;
use crate::{Context, Handler, Host, Named};

/// With the property that names another.
pub(crate) const STATE_FOLDER: (&str, &str) = ("dirchk", "stateFileDirectory");

pub(crate) fn build(scope: &Scope, context: &Context) -> Vec<Named> {
    rolling_writers(scope, context, disk::os(), Destination::by_paths(scope, context))
}

/// The handler `name` of these properties, with its spools on `disk` and its finished files in `store`.
pub fn file_handler(
    properties: &Properties,
    name: &str,
    host: &Host,
    disk: SharedDisk,
    store: Box<dyn Store>,
) -> Result<Box<dyn Handler>> {
    let context = Context { name, root: properties.scope(""), file: properties.file(), host };
    let scope = properties.scope(&format!("gg.handler.{name}."));
    let mut writers = rolling_writers(&scope, &context, disk, Destination::local(store));
    properties.finish().check().map(|()| writers.remove(0).handler)
}

/// One for the handler's own files, and one for each event handler, unless its files are deleted.
pub(crate) fn rolling_writers(
    scope: &Scope,
    context: &Context,
    disk: SharedDisk,
    destination: Destination,
) -> Vec<Named> {
    refuse_urls(scope, &[STATE_FOLDER.1, "fileNameMappingTemplate", "fileRenameMappingTemplate"]);
    let about =
        settings::read_format(scope, context).map(|format| format.about().clone()).unwrap_or_default();
    let outputs = chain::kept_outputs(Output::read(scope, context, &about, destination), context);
    if outputs.iter().all(|output| output.parquet.is_some())
        && about.container != crate::format::Container::Parquet
    {
        scope.no_effect("compression", "no Avro file is kept");
    }
    let steps: Vec<_> = outputs.iter().map(|output| output.name.clone()).collect();
    outputs
        .into_iter()
        .filter_map(|output| rolling_writer(scope, context, disk.clone(), output, &steps))
        .collect()
}

fn rolling_writer(
    scope: &Scope,
    context: &Context,
    disk: SharedDisk,
    output: Output,
    steps: &[String],
) -> Option<Named> {
    const COLLECTED: &str = "filesAreCollected";
    let host = context.host;
    let state_folder = host.path(scope.text(STATE_FOLDER.1).unwrap_or(STATE_FOLDER.0));
    let stem_of = |group: &str, step: &str| format!("{group}.{}", path_safe(&step.to_lowercase()));
    let stem = |group: &str| stem_of(group, &output.name);
    let state_file = |group: &str, step: &str| state_folder.join(format!("{}.files", stem_of(group, step)));
    let steps = std::iter::once(context.name).chain(steps.iter().map(String::as_str));
    let receipt_folder = output.path(receipt::FOLDER_KEY);
    let collected_key =
        (output.scope.flag(COLLECTED) != Some(true)).then(|| output.scope.full_key(COLLECTED));
    let settings = Settings::read(scope, context, &output)?;
    let receipt = |group: &String| Receipt {
        path: format!(
            "{}.{}.receipt",
            receipt::folder_above(receipt_folder.unwrap_or(&settings.folder_text)),
            stem(group)
        ),
        key: output.scope.full_key(receipt::FOLDER_KEY),
    };
    let ledger = Ledger {
        receipt: host.group.as_ref().map(receipt),
        file: host
            .group
            .as_ref()
            .map(|group| CheckpointFile::new(disk.clone(), state_file(group, &output.name))),
        chain: steps.filter_map(|step| Some(state_file(host.group.as_ref()?, step))).collect(),
        spool_folder: state_folder
            .join(format!("{}.spool", stem(host.group.as_deref().unwrap_or("SPECIALRUN")))),
        collected_key,
        home: host.home.clone(),
        parquet: output.parquet.unwrap_or_default(),
        state: FileState::default(),
        unmade: Vec::new(),
        disk,
        store: output.destination.store,
    };
    Some(Named { name: output.name, handler: Box::new(RollingWriter::new(settings, ledger)) })
}
