//! GoldenGate's event handlers, each of which takes the finished file of the one before.
//!
//! No file is handed on here. Each step whose files stay is a handler of its own, which writes them directly.

use params::Scope;

use super::output::{Destination, FinalizeAction, Output, TemplateText, read_parquet};
use crate::Context;
use crate::handler_table::refuse_as_not_built;

const NEXT: &str = "eventHandler";

#[derive(Clone, Copy)]
enum Kind {
    Parquet,
    S3,
    Hdfs,
}

/// Those of `first` and of the event handlers after it that are not deleted.
pub(super) fn kept_outputs<'a>(first: Output<'a>, context: &Context<'a>) -> Vec<Output<'a>> {
    let mut chain = vec![first];
    while let Some(last) = chain.last() {
        let Some(name) = last.scope.text(NEXT).filter(|name| !name.is_empty()) else {
            if last.is_deleted {
                last.scope.refuse(
                    "finalizeAction",
                    "no event handler follows, so deleting a file would lose its changes",
                );
            }
            break;
        };
        let (scope, name) =
            (context.root.scope(&format!("gg.eventhandler.{name}.")), format!("{}.{name}", context.name));
        if chain.iter().any(|output| output.name.eq_ignore_ascii_case(&name)) {
            last.scope.reject(NEXT, "that event handler comes earlier in the chain");
            break;
        }
        let Some(next) = follow(last, name, &scope, context) else {
            let others = scope.keys().into_iter().filter(|key| !key.eq_ignore_ascii_case("type"));
            others.for_each(|key| scope.no_effect(key, "its event handler's type is refused"));
            break;
        };
        chain.push(next);
    }
    for output in chain.iter().filter(|output| output.is_deleted) {
        output.scope.no_effect("pathMappingTemplate", "its files are deleted, so none is made there");
    }
    chain.retain(|output| !output.is_deleted);
    chain
}

fn follow<'a>(
    earlier: &Output<'a>,
    name: String,
    scope: &Scope<'a>,
    context: &Context<'a>,
) -> Option<Output<'a>> {
    let kinds = [("parquet", Kind::Parquet), ("s3", Kind::S3), ("hdfs", Kind::Hdfs)];
    let written = scope.required("type")?;
    let Some((_, kind)) = kinds.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(written)) else {
        scope.refuse(
            "type",
            "it needs an event handler that Redotrail does not have; those it has are parquet, hdfs and s3, which serves any store that speaks S3, and pathMappingTemplate takes gs:// and az://",
        );
        return None;
    };
    let (mut parquet, mut file_name) = (earlier.parquet, earlier.file_name.clone());
    let destination = match kind {
        Kind::Parquet => {
            if !earlier.is_avro_container {
                scope.reject("type", "it takes only files of format=avro_row_ocf or avro_op_ocf");
            }
            parquet = Some(read_parquet(scope, "type", "compressionCodec"));
            if let Some(stem) = file_name.text.strip_suffix(".avro") {
                file_name.text = format!("{stem}.parquet");
            }
            if scope.flag("writeToHDFS") == Some(true) {
                hdfs(scope, context)
            } else {
                Some(Destination::by_paths(scope, context))
            }
        }
        Kind::S3 => s3(scope, context),
        Kind::Hdfs => hdfs(scope, context),
    }?;
    let action = FinalizeAction::read(scope);
    let [(folder_key, folder), (name_key, own_name)] = action.templates(scope);
    let template = |key, text: &str| TemplateText { key: scope.full_key(key), text: text.to_owned() };
    Some(Output {
        name,
        scope: scope.clone(),
        folder: template(folder_key, folder.map_or(destination.default_folder, destination.within_store)),
        file_name: own_name.map_or(file_name, |text| template(name_key, text)),
        is_avro_container: earlier.is_avro_container && parquet.is_none(),
        is_deleted: action.deletes,
        destination,
        parquet,
    })
}

fn s3(scope: &Scope, context: &Context) -> Option<Destination> {
    #[cfg(feature = "s3")]
    return crate::objects::destination_by_bucket(scope, context);
    #[cfg(not(feature = "s3"))]
    not_built(scope, context, "s3")
}

fn hdfs(scope: &Scope, context: &Context) -> Option<Destination> {
    #[cfg(feature = "hdfs")]
    return Some(crate::hdfs::destination(scope, context));
    #[cfg(not(feature = "hdfs"))]
    not_built(scope, context, "hdfs")
}

#[cfg_attr(all(feature = "s3", feature = "hdfs"), expect(dead_code, reason = "this build has them all"))]
fn not_built(scope: &Scope, _: &Context, feature: &str) -> Option<Destination> {
    refuse_as_not_built(scope, "type", feature);
    None
}
