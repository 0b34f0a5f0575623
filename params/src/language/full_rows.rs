//! The row store's parameter, and the checks of `FULLROWS` against the rest of the file.

use super::{EXTRACT, Parameter, honoured};
use crate::selection::{NEEDS_EVERY_CHANGE, Rule};
use crate::{FullRows, OnMiss, Output, Params, Verdict};

pub(super) const PARAMETERS: &[Parameter] = &[honoured(
    "ROWSTORE CACHESIZE size",
    EXTRACT,
    "the memory for each trail's store of rows under `FULLROWS`; 64 MB by default",
    |args, params| {
        args.one_of(&["CACHESIZE"])?;
        args.size().map(|size| params.draft.row_cache = Some(size))
    },
)];

pub(super) fn finish(params: &mut Params) {
    let mut refusals = Vec::new();
    for output @ Output { selection, .. } in &params.extract.outputs {
        for (rule, options) in selection.full_rows_options() {
            refusals.extend(
                obstacle(params, output, rule, options).map(|reason| (rule.place.clone(), reason.to_owned())),
            );
        }
        for rule in selection.rules.iter() {
            let clash = rule.source.as_name().and_then(|name| selection.full_rows(&name).err());
            refusals.extend(clash.map(|error| (rule.place.clone(), error.message().to_owned())));
        }
    }
    for (place, reason) in refusals {
        let is_its = |finding: &&mut crate::Finding| {
            finding.place == place && finding.name == "TABLE" && finding.verdict != Verdict::Refused
        };
        if let Some(finding) = params.findings.0.iter_mut().find(is_its) {
            (finding.verdict, finding.reason) = (Verdict::Refused, reason);
        }
    }
}

fn obstacle(params: &Params, output: &Output, rule: &Rule, options: FullRows) -> Option<&'static str> {
    if rule.withholds_changes() {
        Some(NEEDS_EVERY_CHANGE)
    } else if options.on_miss == OnMiss::Fetch && params.source.postgres.database.is_some() {
        Some(
            "PostgreSQL cannot give a row as it was; take a SNAPSHOT, or give the table REPLICA IDENTITY FULL",
        )
    } else if params.source.discards_unsupported {
        Some("FULLROWS needs every change of its table, so it does not go with UNSUPPORTEDROWS DISCARD")
    } else if output.key.is_some() {
        Some(
            "the row store of FULLROWS is not encrypted; complete the rows in one trail, and encrypt in a later pump",
        )
    } else if options.on_miss == OnMiss::Fetch
        && (params.source.login.is_none() || !params.extract.source_files.is_empty())
    {
        Some("MISSING FETCH needs a live database as the source")
    } else {
        None
    }
}
