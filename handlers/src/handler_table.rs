//! The kinds of handler, and the reading of `gg.handlerlist`.

use params::{Findings, Properties, Scope, nearest};
use trail::Error;

use crate::{Context, Handler, Host};

/// Reads the keys under `gg.handler.NAME.`, recording each fault there, and gives no handler only after one.
/// It must not touch the target or write anything: `trail checkprm` calls it too.
#[derive(Clone, Copy)]
enum Build {
    One(fn(&Scope<'_>, &Context<'_>, &mut Findings) -> Option<Box<dyn Handler>>),
    /// For a handler that delivers to several places, each with its own position.
    Several(fn(&Scope<'_>, &Context<'_>) -> Vec<Named>),
}

/// By the value of `type`. A builder adds to the findings those of further files that it reads.
const HANDLERS: &[(&str, Build)] = &[
    // One line for each kind.
    #[cfg(feature = "kafka")]
    ("kafka", Build::One(crate::kafka::build)),
    #[cfg(feature = "kafka")]
    ("kafkaconnect", Build::One(crate::kafka::build_connect)),
    ("filewriter", Build::Several(crate::files::build)),
    #[cfg(feature = "hdfs")]
    ("hdfs", Build::Several(crate::hdfs::build)),
    #[cfg(feature = "iceberg")]
    ("iceberg", Build::One(crate::iceberg::build)),
    ("mirror", Build::One(crate::database::mirror::build)),
    ("jdbc", Build::One(crate::database::mirror::build)),
    ("flume", Build::One(crate::flume::build)),
    #[cfg(feature = "hbase")]
    ("hbase", Build::One(crate::hbase::build)),
    #[cfg(feature = "mongodb")]
    ("mongodb", Build::One(crate::mongodb::build)),
    ("changetable", Build::One(crate::database::change_table::build)),
    #[cfg(test)]
    ("tally", Build::One(crate::example::build)),
];

/// The kinds that a build has only with the Cargo feature of the same name, which also brings `kafkaconnect`.
const OPTIONAL: [&str; 5] = ["kafka", "hdfs", "iceberg", "hbase", "mongodb"];

/// For GoldenGate's other handlers, by a part of their type, the nearest way here.
const NEAREST: [(&[&str], &str); 4] = [
    (
        &["kafka", "kinesis", "pubsub", "eventhub", "oss", "jms"],
        "type=kafka, with a cluster that speaks its protocol or a connector behind it",
    ),
    (
        &["bigquery", "snowflake", "redshift", "synapse", "databricks", "adw", "fabric"],
        "type=iceberg, or type=filewriter with Parquet on an object store, for it to load",
    ),
    (
        &["cassandra", "nosql", "elastic", "redis", "cosmos"],
        "type=kafka with format=debezium, and its sink for Kafka Connect",
    ),
    (&["hive", "orc"], "type=hdfs with format=avro_row_ocf or parquet, under an external table"),
];

pub struct Named {
    /// As in `gg.handlerlist`, and after a point the name of an event handler.
    pub name: String,
    pub handler: Box<dyn Handler>,
}

/// The handlers that a property file lists, and the verdict on each property. Use them only if
/// [`Findings::check`] passes.
pub fn build(properties: &Properties, host: &Host) -> (Vec<Named>, Findings) {
    const LIST: &str = "gg.handlerlist";
    let root = properties.scope("");
    let (mut handlers, mut further) = (Vec::new(), Findings::default());
    let names = root.list(LIST).unwrap_or_default();
    if names.is_empty() {
        root.reject(LIST, "it must name at least one handler");
    }
    for (index, name) in names.iter().enumerate() {
        if names[..index].iter().any(|earlier| earlier.eq_ignore_ascii_case(name)) {
            root.reject(LIST, &format!("it names {name} twice"));
            continue;
        }
        let scope = root.scope(&format!("gg.handler.{name}."));
        let Some(builder) = builder(&scope) else {
            let others = scope.keys().into_iter().filter(|key| !key.eq_ignore_ascii_case("type"));
            others.for_each(|key| scope.no_effect(key, "its handler's type is refused"));
            continue;
        };
        let context = Context { name, root: root.clone(), file: properties.file(), host };
        match builder {
            Build::One(build) => handlers.extend(
                build(&scope, &context, &mut further)
                    .map(|handler| Named { name: (*name).to_owned(), handler }),
            ),
            Build::Several(build) => handlers.extend(build(&scope, &context)),
        }
    }
    let mut findings = properties.finish();
    findings.extend(further);
    (handlers, findings)
}

fn builder(scope: &Scope) -> Option<Build> {
    let kind = scope.required("type")?;
    let names = HANDLERS.iter().map(|(name, _)| *name);
    let is_meant = |name: &str| name.eq_ignore_ascii_case(kind);
    let is_built = names.clone().any(is_meant);
    if let Some(feature) =
        OPTIONAL.into_iter().find(|name| !is_built && (is_meant(name) || is_meant(&format!("{name}connect"))))
    {
        refuse_as_not_built(scope, "type", feature);
        return None;
    }
    if is_built || nearest(kind, names.clone()).is_some() {
        return scope.choice("type", HANDLERS);
    }
    let kind = kind.to_ascii_lowercase();
    let advice = match NEAREST.iter().find(|(parts, _)| parts.iter().any(|part| kind.contains(part))) {
        Some((_, way)) => format!("the nearest is {way}"),
        None => match names.clone().filter(|name| kind.contains(name)).max_by_key(|name| name.len()) {
            Some(name) => format!("the nearest is type={name}"),
            None => format!("those it has are {}", names.collect::<Vec<_>>().join(", ")),
        },
    };
    scope.refuse("type", &format!("it needs a handler that Redotrail does not have; {advice}"));
    None
}

pub(crate) fn refuse_as_not_built(scope: &Scope, key: &str, feature: &str) {
    let error = Error::not_built(feature);
    scope.refuse(key, &format!("{}. {}", error.message(), error.next_step().unwrap_or_default()));
}
