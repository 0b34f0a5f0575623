//! The Kafka handler. `docs/reference/kafka.md` describes its properties.
//!
//! With transactions, a group's messages and its record on the progress topic become visible together,
//! and that record alone says where a start goes on. Without them, a commit returns only when every
//! message is acknowledged, and the group's checkpoint follows it.

mod bundle;
mod compaction;
mod converters;
mod evolution;
mod hanging;
mod link;
mod order;
mod oversized;
mod pace;
mod plan;
mod producer_file;
mod progress;
mod registry;
mod schemas;
mod security;
mod settings;
mod side_messages;
mod stale;
mod stores;
mod topics;
mod translation;

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use bundle::Bundle;
use foldhash::HashSet;
use link::{Link, Message, Transactions};
use params::{Findings, Properties, Scope};
use plan::{Drafts, Plan};
use producer_file::ProducerFile;
use progress::{Found, Progress, Record};
use schemas::{Registered, SchemaTopic};
use settings::{Flavour, GroupSize, Guarantee, Oversized, Settings};
use side_messages::SideMessages;
use topics::{Cluster, TopicId};
use trail::model::{Op, TableDef, Transaction};
use trail::{Error, Kind, Position, Result};

use crate::format::{self, Mode, WholeRow};
use crate::{
    Blame, Context, Handler, Host, Occasion, Operation, Recovered, StoredPosition, TableId, Urgency, Written,
};

pub(crate) fn build(scope: &Scope, context: &Context, findings: &mut Findings) -> Option<Box<dyn Handler>> {
    Settings::read(Flavour::Kafka, scope, context, findings).map(|settings| handler(settings, scope, context))
}

pub(crate) fn build_connect(
    scope: &Scope,
    context: &Context,
    findings: &mut Findings,
) -> Option<Box<dyn Handler>> {
    Settings::read(Flavour::Connect, scope, context, findings)
        .map(|settings| handler(settings, scope, context))
}

fn handler(settings: Settings, scope: &Scope, context: &Context) -> Box<dyn Handler> {
    Box::new(Kafka {
        settings,
        delivery_key: scope.full_key("delivery"),
        host: context.host.clone(),
        cluster: None,
        registered: None,
        plans: Vec::new(),
        own_topics: Vec::new(),
        admitted: HashSet::default(),
        drafts: Drafts::default(),
        routes: Vec::new(),
        bundle: Bundle::default(),
        schema_topic: SchemaTopic::default(),
        side: SideMessages::default(),
        group: None,
        committed: None,
        whole: None,
        peeked: None,
        is_examining: false,
        culprit: None,
    })
}

/// The verdict on each key of a producer file.
pub fn check_producer(properties: &Properties, home: &Path) -> Findings {
    ProducerFile::read(properties, None, home);
    properties.finish()
}

struct Kafka {
    settings: Settings,
    delivery_key: String,
    host: Host,
    /// From `peek` or `recover` on.
    cluster: Option<Cluster>,
    registered: Option<Registered>,
    plans: Vec<Plan>,
    /// For each plan that has one topic, once it is known.
    own_topics: Vec<Option<TopicId>>,
    /// The compacted topics that each plan has been found fit for.
    admitted: HashSet<(TableId, TopicId)>,
    drafts: Drafts,
    /// The topic of each draft.
    routes: Vec<TopicId>,
    bundle: Bundle,
    schema_topic: SchemaTopic,
    side: SideMessages,
    /// What has been written since the last commit, and since when.
    group: Option<(GroupSize, Instant)>,
    committed: Option<StoredPosition>,
    /// Without transactions: the last such point with no transaction that is counted in part.
    whole: Option<StoredPosition>,
    peeked: Option<Found>,
    /// Until the next commit, each operation is sent alone.
    is_examining: bool,
    culprit: Option<(Position, TableId)>,
}

fn connected(cluster: &mut Option<Cluster>) -> &mut Cluster {
    cluster.as_mut().expect("the loop calls `recover` first")
}

impl Guarantee {
    fn progress(&self) -> Option<Progress<'_>> {
        let Self::ExactlyOnce { id, progress_topic: topic, replicas } = self else { return None };
        Some(Progress { topic, id, replicas: *replicas })
    }
}

impl Kafka {
    fn connect(&self) -> Result<Cluster> {
        let file = self.settings.producer.as_ref().map_err(Error::clone)?;
        let transactions = self.settings.guarantee.progress().map(|progress| Transactions {
            id: progress.id.to_owned(),
            timeout: file.transaction_timeout,
            advice: self.advice(&progress),
            began: None,
        });
        Cluster::new(Link::open(file, transactions, &self.host)?, file)
    }

    /// For a cluster that refuses transactions.
    fn advice(&self, Progress { topic, id, .. }: &Progress<'_>) -> String {
        format!(
            "Exactly-once delivery needs Kafka 0.11 or later, and the ACLs Write and Describe on the TransactionalId \
             {id}; Read, Write, Describe, DescribeConfigs and at first Create on the topic {topic}; and Describe on \
             the group {id}. To do without transactions, set {}=at-least-once.",
            self.delivery_key
        )
    }

    /// The outer error is the cluster's, and the inner one concerns this operation alone.
    fn topic_of(&mut self, id: TableId, operation: &format::Operation) -> Result<Result<TopicId>> {
        let (cluster, plan) = (connected(&mut self.cluster), &self.plans[id.0]);
        match (plan.topic.constant(), self.own_topics[id.0]) {
            (Some(_), Some(topic)) => Ok(Ok(topic)),
            (Some(name), None) => Ok(Ok(*self.own_topics[id.0].insert(cluster.find(name)?))),
            (None, _) => plan
                .topic_name(operation)
                .map_or_else(|error| Ok(Err(error)), |name| cluster.find(&name).map(Ok)),
        }
    }

    /// Fills the drafts, unless the topic would lose the operation or have it out of its order.
    fn draft(&mut self, id: TableId, operation: &format::Operation, topic_id: TopicId) -> Result<()> {
        let (topic, plan) = (connected(&mut self.cluster).get(topic_id), &mut self.plans[id.0]);
        let compaction = &mut self.settings.compaction;
        // A compacted topic refuses a message with no key by itself.
        if topic.is_compacted.unwrap_or(plan.key_content.is_some()) && !compaction.is_loss_accepted {
            if !self.admitted.contains(&(id, topic_id)) {
                compaction.admit(&plan.table, plan.key_content.as_ref(), topic)?;
                self.admitted.insert((id, topic_id));
            }
            compaction.check(plan.key_content.as_ref(), &*plan.encoder, operation, topic)?;
        }
        plan.order.check(operation.change.op, topic)?;
        plan.draft(operation, topic, &mut self.drafts)
    }

    /// Finds each draft's topic and frames it. Gives the topic and size of a message that may be too large.
    fn route(&mut self, id: TableId, own: TopicId) -> Result<Option<(TopicId, usize)>> {
        let (cluster, plan) = (connected(&mut self.cluster), &self.plans[id.0]);
        let file = self.settings.producer.as_ref().map_err(Error::clone)?;
        // In one message, the records of an operation count together.
        let mut bundled = (self.settings.mode == Mode::Tx).then_some(bundle::MARK_BYTES);
        let mut too_large = None;
        self.routes.clear();
        for draft in self.drafts.as_mut() {
            let topic = if draft.topic.is_empty() {
                own
            } else {
                cluster.find(&String::from_utf8_lossy(&draft.topic))?
            };
            self.routes.push(topic);
            if let Some(registered) = &mut self.registered {
                registered.frame(cluster, plan.schemas(), topic, draft)?;
            }
            let bytes = draft.bytes() + bundled.unwrap_or(0);
            bundled = bundled.map(|earlier| earlier + draft.value.len());
            if bytes > oversized::limit(file, cluster.get(topic)) {
                too_large = Some((topic, bytes));
            }
        }
        Ok(too_large)
    }

    fn announce(&mut self, id: TableId) -> Result<()> {
        let Some(topic) = &self.settings.schema_topic else { return Ok(()) };
        let shared = self.settings.format.shared_schema();
        self.schema_topic.announce(connected(&mut self.cluster), topic, &self.plans, id, shared)
    }

    fn send(&mut self, operation: &Operation) -> Result<()> {
        self.announce(operation.table_id)?;
        self.count_events(&operation.into())?;
        let (cluster, drafts) = (connected(&mut self.cluster), self.drafts.as_mut());
        let order = &self.plans[operation.table_id.0].order;
        let (size, _) = self.group.get_or_insert_with(|| (GroupSize::default(), Instant::now()));
        size.ops += 1;
        size.bytes +=
            drafts.iter().filter(|draft| draft.has_value).map(|draft| draft.value.len() as u64).sum::<u64>();
        if self.settings.mode == Mode::Tx {
            let (topic, transaction) = (self.routes[0], operation.transaction);
            if !self.bundle.is_open() {
                let earlier =
                    self.committed.as_ref().map_or(0, |committed| committed.at.part_of(transaction));
                let place = (topic, order.partition(cluster.get(topic)));
                self.bundle.open(transaction, place, &drafts[0], (1..=operation.index).contains(&earlier));
            }
            let file = self.settings.producer.as_ref().map_err(Error::clone)?;
            let limit = oversized::limit(file, cluster.get(topic));
            return self.bundle.add(cluster, drafts, limit);
        }
        for (draft, topic) in drafts.iter_mut().zip(&self.routes) {
            let partition = order.partition(cluster.get(*topic));
            cluster.send(*topic, Message { partition, ..draft.take_message() })?;
        }
        if self.settings.awaits_each || self.is_examining { cluster.link.drain() } else { Ok(()) }
    }

    #[cold]
    fn write_large(&mut self, operation: &Operation, topic: TopicId, bytes: usize) -> Result<Written> {
        let (cluster, formatted) = (connected(&mut self.cluster), format::Operation::from(operation));
        let file = self.settings.producer.as_ref().map_err(Error::clone)?;
        let error = oversized::error(file, cluster.get(topic), &formatted, bytes);
        match self.settings.oversized.clone() {
            Oversized::Reject if oversized::may_fit(file, cluster.get(topic), bytes) => {
                // It is sent alone, so that a refusal can only be for this message.
                self.bundle.send_part(cluster)?;
                cluster.link.drain()?;
                let sent = self.send(operation).and_then(|()| {
                    let cluster = connected(&mut self.cluster);
                    if operation.is_last {
                        self.bundle.close(cluster)
                    } else {
                        self.bundle.send_part(cluster)
                    }?;
                    cluster.link.drain()
                });
                if sent.is_err() && connected(&mut self.cluster).link.was_too_large() {
                    self.culprit = Some((operation.position, operation.table_id));
                    return Err(error);
                }
                sent.map(|()| Written::Taken)
            }
            Oversized::Reject => Ok(Written::Rejected(error)),
            Oversized::Discard => Ok(Written::Discarded(error)),
            Oversized::DeadLetter(to) => {
                self.announce(operation.table_id)?;
                let cluster = connected(&mut self.cluster);
                self.group.get_or_insert_with(|| (GroupSize::default(), Instant::now()));
                for (draft, from) in
                    self.drafts.as_mut().iter().zip(&self.routes).filter(|(draft, _)| draft.has_value)
                {
                    let from = cluster.get(*from).name.clone();
                    oversized::dead_letter(cluster, &to, &from, &formatted, draft)?;
                }
                Ok(Written::Discarded(Error::data(format!("{}; it went to the topic {to}", error.message()))))
            }
        }
    }
}

impl Handler for Kafka {
    fn describe(&self) -> String {
        let servers = self.settings.producer.as_ref().map_or("?", |file| &file.servers);
        format!("Kafka {servers}, topic {}", self.settings.topic_text)
    }

    fn destination(&self) -> String {
        self.settings.topic_text.clone()
    }

    fn peek(&mut self) -> Result<Option<StoredPosition>> {
        let Some(progress) = self.settings.guarantee.progress() else { return Ok(None) };
        let (advice, cluster) = (self.advice(&progress), self.connect()?);
        let peeked = self.peeked.insert(progress.peek(self.cluster.insert(cluster), &advice)?);
        Ok(peeked.record.as_ref().map(|record| record.position.clone()))
    }

    fn recover(&mut self) -> Result<Recovered> {
        let file = self.settings.producer.as_ref().map_err(Error::clone)?;
        self.settings.compaction.load()?;
        self.registered = Registered::new(&file.registries)?;
        let cluster = self.cluster.take().map_or_else(|| self.connect(), Ok)?;
        let (recovered, guarantee) = match &self.settings.guarantee {
            Guarantee::AtLeastOnce(reason) => (
                Recovered::NotKept,
                format!("at least once, {reason}: after a crash, messages may be repeated"),
            ),
            &Guarantee::ExactlyOnce { ref id, progress_topic: ref topic, replicas } => {
                let progress = Progress { topic, id, replicas };
                cluster.link.begin_transactions()?;
                let record = progress.read(&cluster, self.peeked.take(), &self.advice(&progress))?;
                let guarantee = format!(
                    "exactly once, for consumers that set isolation.level=read_committed (transactional.id {id}, \
                     progress topic {topic})"
                );
                if let Some(Record { position, counts }) = record {
                    self.side.resume(counts);
                    self.committed = Some(position);
                }
                (self.committed.clone().map_or(Recovered::Nothing, Recovered::At), guarantee)
            }
        };
        self.cluster = Some(cluster);
        tracing::info!("{}: {}", self.describe(), self.settings.format.about().description);
        tracing::info!("delivery to Kafka is {guarantee}");
        Ok(recovered)
    }

    fn resume(&mut self, from: &StoredPosition) -> Result<()> {
        if self.committed.as_ref().is_some_and(|recovered| recovered.at != from.at) {
            self.side = SideMessages::default();
        }
        (self.committed, self.whole) = (Some(from.clone()), Some(from.clone()));
        Ok(())
    }

    fn define(&mut self, _: TableId, table: &Arc<TableDef>) -> Result<()> {
        let plan = Plan::new(&self.settings, table, self.registered.is_some())?;
        self.schema_topic.define(&plan);
        self.plans.push(plan);
        self.own_topics.push(None);
        Ok(())
    }

    fn stale_rows(&mut self, ddl: &Operation<'_>) -> Result<Option<String>> {
        match ddl.unseen_rows() {
            None => stale::stale_keys(
                connected(&mut self.cluster),
                &self.settings,
                &self.plans[ddl.table_id.0],
                ddl,
            ),
            unseen => Ok(unseen),
        }
    }

    fn is_applied_by_key(&self, id: TableId) -> bool {
        self.settings.mode == Mode::Op && self.plans[id.0].keys_rows(&self.settings)
    }

    fn may_split(&self, insert: &Operation<'_>) -> bool {
        self.plans[insert.table_id.0].encoder.check_whole_row(&insert.into(), WholeRow::ForInsert).is_ok()
    }

    fn write(&mut self, operation: &Operation<'_>) -> Result<Written> {
        let (id, mut formatted) = (operation.table_id, format::Operation::from(operation));
        match operation.change.op {
            op if self.settings.format.carries(op) => formatted.order = self.event_order(&formatted),
            Op::Ddl => return self.announce_ddl(&formatted),
            _ => return Ok(Written::Passed),
        }
        let drafted = self
            .topic_of(id, &formatted)?
            .and_then(|topic| self.draft(id, &formatted, topic).map(|()| topic));
        let topic = match drafted {
            Ok(topic) => topic,
            Err(error) if error.kind() == Kind::Io => return Err(error),
            Err(error) => return Ok(Written::Rejected(error)),
        };
        let is_keyless_truncate = operation.change.op == Op::Truncate && !self.drafts.as_mut()[0].has_key;
        if is_keyless_truncate && connected(&mut self.cluster).get(topic).is_compacted == Some(true) {
            return Ok(Written::Discarded(Error::data(
                "a truncate has no key, and a compacted topic takes no such message",
            )));
        }
        match self.route(id, topic)? {
            None => {
                let sent = self.send(operation);
                let is_alone = self.is_examining && self.settings.mode != Mode::Tx;
                if sent.is_err() && is_alone && connected(&mut self.cluster).link.has_refused_message() {
                    self.culprit = Some((operation.position, id));
                }
                sent.map(|()| Written::Taken)
            }
            Some((topic, bytes)) => self.write_large(operation, topic, bytes),
        }
    }

    fn end(&mut self, transaction: &Transaction) -> Result<()> {
        self.end_side_messages(transaction)?;
        if !self.bundle.is_open() {
            return Ok(());
        }
        let cluster = connected(&mut self.cluster);
        self.bundle.close(cluster)?;
        if self.settings.awaits_each { cluster.link.drain() } else { Ok(()) }
    }

    fn urgency(&self) -> Urgency {
        let Some((size, began)) = self.group else { return Urgency::Normal };
        let (grouping, age) = (&self.settings.grouping, began.elapsed());
        // The broker aborts a transaction that outlasts its timeout, and the queue has still to drain.
        let timeout = self.cluster.as_ref().and_then(|cluster| cluster.link.transaction_timeout());
        if size.has(grouping.max) || timeout.is_some_and(|timeout| age >= timeout / 2) {
            Urgency::Now
        } else if age >= grouping.period || timeout.is_some_and(|timeout| age >= timeout / 4) {
            Urgency::Soon
        } else if size.has(grouping.min) {
            Urgency::Normal
        } else {
            Urgency::Hold
        }
    }

    fn commit(&mut self, reached: &StoredPosition, occasion: Occasion) -> Result<StoredPosition> {
        self.is_examining = false;
        let cluster = connected(&mut self.cluster);
        let (progress, counts) = (self.settings.guarantee.progress(), self.side.counts());
        if self.committed.as_ref() == Some(reached) && self.group.is_none() {
            cluster.link.serve();
        } else {
            self.bundle.send_part(cluster)?;
            if let Some(progress) = &progress {
                progress.write(&mut cluster.link, reached, counts)?;
            }
            cluster.link.commit(occasion)?;
            (self.group, self.committed) = (None, Some(reached.clone()));
        }
        // With no progress record to keep the counts, a start must count the transaction from its beginning.
        match (progress, counts, &mut self.whole) {
            (Some(_), ..) => Ok(reached.clone()),
            (None, Some(_), Some(whole)) => Ok(whole.clone()),
            (None, _, whole) => Ok(whole.insert(reached.clone()).clone()),
        }
    }

    fn examine(&mut self, _: &Error) -> Result<()> {
        self.is_examining = true;
        Ok(())
    }

    fn blame(&self) -> Option<Blame> {
        let has_refused = self.cluster.as_ref()?.link.has_refused_message();
        let culprit = self.culprit.map(|(position, table)| Blame::Operation(position, table));
        culprit.or(has_refused.then_some(Blame::Uncommitted))
    }
}
