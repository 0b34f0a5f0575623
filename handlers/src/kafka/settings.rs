//! The keys under `gg.handler.NAME.` of a Kafka handler.

use std::time::Duration;

use params::{Findings, Scope, parse_size};
use trail::{Error, Result};

use super::compaction::Compaction;
use super::order::Partitioning;
use super::producer_file::ProducerFile;
use super::registry::RegistrySettings;
use super::topics::check_name;
use crate::Context;
use crate::format::{self, Destination, Format, MetaColumns, Mode};
use crate::template::{self, Template, Usage};

const PRODUCER_FILE: &str = "kafkaProducerConfigFile";
const BY_TABLE: &str = "${fullyQualifiedTableName}";
const STANDARD_HEADERS: &str = "${schema},${table},${optype[op]},${csn[scn]},${position[pos]}";

pub struct Settings {
    /// An error if there is no such file, which matters only at a start.
    pub producer: Result<ProducerFile>,
    pub guarantee: Guarantee,
    pub format: Box<dyn Format>,
    pub mode: Mode,
    pub topic: Template,
    pub topic_text: String,
    /// `None` for the format's own key, or a null one.
    pub key: Option<Template>,
    pub schema_topic: Option<String>,
    pub headers: Option<MetaColumns>,
    /// `None` if neither the user nor the format has asked for them or against them.
    pub tombstones: Option<bool>,
    pub key_updates: KeyUpdates,
    /// Whether the user has told the format what to do with an update of the primary key.
    pub has_pk_handling: bool,
    /// Whether that handling is `delete-insert`.
    pub format_splits: bool,
    pub partitioning: Partitioning,
    pub compaction: Compaction,
    pub awaits_each: bool,
    pub oversized: Oversized,
    pub grouping: Grouping,
}

/// What becomes of an update that changes its message's key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeyUpdates {
    Update,
    DeleteInsert,
    /// `DeleteInsert`, but an update that lacks columns stays one where no harm comes of that.
    Unset,
}

pub enum Guarantee {
    ExactlyOnce {
        id: String,
        progress_topic: String,
        replicas: Option<i32>,
    },
    /// With the words that say why.
    AtLeastOnce(String),
}

#[derive(Clone, PartialEq, Eq)]
pub enum Oversized {
    Reject,
    Discard,
    DeadLetter(String),
}

/// Operations and bytes. A group has the size when it has either.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GroupSize {
    pub ops: u64,
    pub bytes: u64,
}

impl GroupSize {
    const NEVER: Self = Self { ops: u64::MAX, bytes: u64::MAX };

    /// Reads `100`, `1Mb` or `100, 1Mb`.
    fn parse(text: &str) -> Result<Self> {
        let mut size = Self::NEVER;
        for part in text.split(',').map(str::trim) {
            let (slot, value) = match part.parse() {
                Ok(ops) => (&mut size.ops, ops),
                Err(_) => (&mut size.bytes, parse_size(part)?),
            };
            if std::mem::replace(slot, value) != u64::MAX || value == 0 {
                return Err(Error::usage(
                    "it must be a count above 0, a size, or one of each, as in `100, 1Mb`",
                ));
            }
        }
        Ok(size)
    }

    pub fn has(self, size: Self) -> bool {
        self.ops >= size.ops || self.bytes >= size.bytes
    }
}

pub struct Grouping {
    pub min: GroupSize,
    pub max: GroupSize,
    /// The longest that a group stays open.
    pub period: Duration,
}

impl Grouping {
    fn read(scope: &Scope) -> Self {
        let min = scope.parsed("minGroupSize", GroupSize::parse);
        let max = scope.parsed("maxGroupSize", GroupSize::parse).unwrap_or(GroupSize::NEVER);
        let exceeds = |min: u64, max: u64| min != u64::MAX && min > max;
        if min.is_some_and(|min| exceeds(min.ops, max.ops) || exceeds(min.bytes, max.bytes)) {
            scope.reject("minGroupSize", "it is above maxGroupSize");
        }
        let period = scope.duration("groupPeriod").unwrap_or(Duration::from_secs(1));
        Self { min: min.unwrap_or_default(), max, period }
    }
}

/// The handler's `type`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flavour {
    Kafka,
    /// Its messages are Connect's, whatever its mode, and the options of their layout have no `format.` in front.
    Connect,
}

fn read_format(
    flavour: Flavour,
    (scope, context): (&Scope, &Context),
    mode: Mode,
    producer: Option<&ProducerFile>,
) -> Option<Box<dyn Format>> {
    let registry = producer.and_then(|file| file.registries[1].as_deref());
    let context = format::Context {
        root: context.root.clone(),
        home: &context.host.home,
        group: context.host.group.as_deref().unwrap_or_default(),
        destination: if registry.is_some() { Destination::Registry } else { Destination::Messages },
        mode,
        subjects_need_names: registry.is_some_and(RegistrySettings::names_subjects_after_records),
    };
    match flavour {
        Flavour::Kafka => format::read(scope, &context),
        Flavour::Connect => {
            let converters = producer.map(|file| file.converters).unwrap_or_default();
            Some(format::read_kafka_connect(scope, &context, converters))
        }
    }
}

impl Settings {
    pub fn read(flavour: Flavour, scope: &Scope, context: &Context, findings: &mut Findings) -> Option<Self> {
        let (group, mut mode) = (context.host.group.as_deref().unwrap_or_default(), Mode::read(scope));
        let mut pk_handling = "format.pkUpdateHandling";
        if flavour == Flavour::Connect {
            if std::mem::replace(&mut mode, Mode::Op) == Mode::Tx {
                scope.no_effect("mode", "kafkaconnect has a message for each change in either mode");
            }
            pk_handling = "pkUpdateHandling";
        }
        scope.no_effect(
            "logSuccessfullySentMessages",
            "messages are counted, not logged; `stats` shows the counts",
        );
        scope.refuse(
            "schemaPrClassName",
            "no Java class is loaded; schemaTopicName gets each schema keyed by its table, or use schema.registry.url",
        );
        let producer = read_producer_file(flavour, scope, context, findings);
        let format = read_format(flavour, (scope, context), mode, producer.as_ref().ok());
        let about = format.as_ref().map(|format| format.about().clone()).unwrap_or_default();

        let usage = if mode == Mode::Op { Usage::Operation } else { Usage::Transaction };
        let parse = |text: &str| Template::parse(text, &template::Context { group, usage });
        let topic = read_topic(scope, mode, about.topic.as_deref(), |text| {
            parse(text).map(|topic| if about.topic.is_some() { topic.for_connect_topics() } else { topic })
        });
        let key = match scope.has("keyMappingTemplate") {
            true => scope.parsed("keyMappingTemplate", parse),
            // Before there were templates, an operation's key was its table's name.
            false if mode == Mode::Op && !about.keyed && uses_old_names(scope) => parse(BY_TABLE).ok(),
            false => None,
        };
        let escapes_keys = scope.flag("escapeKeys").unwrap_or(true);
        if !scope.text("keyMappingTemplate").is_some_and(|text| text.to_lowercase().contains("primarykeys")) {
            scope.no_effect("escapeKeys", "the key has no ${primaryKeys}");
        }
        let key = key.map(|key| key.escaping_keys(escapes_keys));
        let has_key = key.as_ref().map_or(about.keyed, |key| !key.is_null());
        let needs_key = |name: &str, is_on: Option<bool>| {
            if is_on == Some(true) && !(has_key && mode == Mode::Op) {
                scope.reject(name, "it needs mode=op and a keyMappingTemplate such as ${primaryKeys}");
            }
            is_on
        };
        let tombstones =
            needs_key("tombstones", scope.flag("tombstones")).or(about.tombstones.then_some(true));
        let splits = scope.choice("keyUpdateHandling", &[("update", false), ("delete-insert", true)]);
        let key_updates = match needs_key("keyUpdateHandling", splits) {
            Some(true) => KeyUpdates::DeleteInsert,
            Some(false) => KeyUpdates::Update,
            None => KeyUpdates::Unset,
        };

        let schema_topic = topic_name(scope, "schemaTopicName");
        if about.is_schemaless {
            scope.no_effect("schemaTopicName", "this format has no schema");
        }
        let topic_text = topic.as_ref().map_or("", |topic| topic.1);
        Some(Self {
            guarantee: read_guarantee(scope, context, producer.as_ref().ok(), topic_text),
            headers: read_headers(scope, mode),
            awaits_each: scope.flag("blockingSend").unwrap_or(false),
            oversized: read_oversized(scope),
            grouping: Grouping::read(scope),
            partitioning: Partitioning::read(scope, mode, about.is_one_stream),
            compaction: Compaction::read(scope, context, mode),
            topic_text: topic_text.to_owned(),
            topic: topic?.0,
            format: format?,
            producer,
            mode,
            key,
            schema_topic,
            tombstones,
            key_updates,
            format_splits: scope
                .text(pk_handling)
                .is_some_and(|text| text.eq_ignore_ascii_case("delete-insert")),
            has_pk_handling: about.has_one_image && scope.has(pk_handling),
        })
    }
}

fn uses_old_names(scope: &Scope) -> bool {
    !scope.has("topicMappingTemplate") && (scope.has("topicName") || scope.has("topicPartitioning"))
}

fn topic_name(scope: &Scope, key: &str) -> Option<String> {
    let name = scope.text(key).filter(|name| !name.is_empty())?;
    scope.parsed(key, check_name).map(|()| name.to_owned())
}

/// The template, and its text.
fn read_topic<'a>(
    scope: &Scope<'a>,
    mode: Mode,
    default: Option<&'a str>,
    parse: impl Fn(&str) -> Result<Template>,
) -> Option<(Template, &'a str)> {
    let checked = |text: &'a str| {
        let template = parse(text)?;
        if template.is_null() {
            return Err(Error::usage("a topic cannot be null"));
        }
        template.constant().map(check_name).transpose()?;
        Ok((template, text))
    };
    if scope.has("topicMappingTemplate") {
        for old in ["topicName", "topicPartitioning"] {
            scope.no_effect(old, "topicMappingTemplate names the topics");
        }
        return scope.parsed("topicMappingTemplate", checked);
    }
    if scope.choice("topicPartitioning", &[("none", false), ("table", true)]) == Some(true) {
        scope.no_effect("topicName", "topicPartitioning gives each table its own topic");
        if mode == Mode::Tx {
            scope.reject("topicPartitioning", "a topic for each table needs mode=op");
        }
        return checked(BY_TABLE).ok();
    }
    if scope.has("topicName") {
        return scope.parsed("topicName", checked);
    }
    let topic = default.and_then(|text| checked(text).ok());
    if topic.is_none() {
        scope.reject("topicMappingTemplate", "it must name the topic, such as ${tableName} or a constant");
    }
    topic
}

fn read_headers(scope: &Scope, mode: Mode) -> Option<MetaColumns> {
    let has_standard = scope.flag("includeHeaders") == Some(true);
    let (key, headers) = if scope.has("metaHeadersTemplate") {
        scope.no_effect("includeHeaders", "metaHeadersTemplate lists the headers");
        ("metaHeadersTemplate", scope.parsed("metaHeadersTemplate", MetaColumns::parse))
    } else {
        ("includeHeaders", MetaColumns::parse(STANDARD_HEADERS).ok().filter(|_| has_standard))
    };
    if headers.is_some() && mode == Mode::Tx {
        scope.reject(key, "headers describe one operation, so they need mode=op");
    }
    headers
}

fn read_oversized(scope: &Scope) -> Oversized {
    let choices = [("abend", Oversized::Reject), ("discard", Oversized::Discard)];
    let chosen = scope.choice("oversizedRecords", &choices);
    match topic_name(scope, "deadLetterTopic") {
        Some(topic) => {
            scope.refuse(
                "oversizedRecords",
                "deadLetterTopic already says where they go; keep one of the two",
            );
            Oversized::DeadLetter(topic)
        }
        None => chosen.unwrap_or(Oversized::Reject),
    }
}

fn read_guarantee(
    scope: &Scope,
    context: &Context,
    producer: Option<&ProducerFile>,
    topic: &str,
) -> Guarantee {
    let delivery = scope.choice("delivery", &[("exactly-once", true), ("at-least-once", false)]);
    let enabled = scope.flag("transactionsEnabled");
    if delivery.is_some() {
        scope.no_effect("transactionsEnabled", "delivery decides it");
    }
    let progress_topic = topic_name(scope, "progressTopic");
    let replicas =
        scope.number::<std::num::NonZeroU8>("progressTopicReplicas").map(|count| count.get().into());
    if delivery.or(enabled) == Some(false) {
        for key in ["progressTopic", "progressTopicReplicas"] {
            scope.no_effect(key, "without transactions the checkpoint file holds the position");
        }
        let key = if delivery.is_some() { "delivery" } else { "transactionsEnabled" };
        return Guarantee::AtLeastOnce(format!("as {} says", scope.full_key(key)));
    }
    let Some(group) = &context.host.group else {
        return Guarantee::AtLeastOnce("as a SPECIALRUN keeps no position".to_owned());
    };
    let group = group.to_lowercase().replace(['$', '#'], "_");
    // Sites that share a cluster may well share a group's name, but not its topics too.
    let own_id = format!(
        "redotrail-{group}-{}-{:08x}",
        context.name.to_lowercase(),
        crc32fast::hash(topic.as_bytes())
    );
    Guarantee::ExactlyOnce {
        id: producer.and_then(|file| file.transactional_id.clone()).unwrap_or(own_id),
        progress_topic: progress_topic.unwrap_or_else(|| format!("{}{group}", super::progress::USUAL_PREFIX)),
        replicas,
    }
}

fn read_producer_file(
    flavour: Flavour,
    scope: &Scope,
    context: &Context,
    findings: &mut Findings,
) -> Result<ProducerFile> {
    let properties = context.companion_file(
        scope,
        (PRODUCER_FILE, "kafka-producer-default.properties"),
        "bootstrap.servers=HOST:PORT",
    )?;
    let file = ProducerFile::read(&properties, Some(flavour == Flavour::Connect), &context.host.home);
    findings.extend(properties.finish());
    Ok(file)
}
