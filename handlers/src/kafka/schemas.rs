//! Tells consumers of schemas: on the schema topic, and through a registry.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use trail::{Error, Result};

use super::link::Message;
use super::plan::{Draft, Plan};
use super::registry::{Part, Prefix, Registry};
use super::topics::{Cluster, TopicId};
use crate::TableId;
use crate::format::Schema;

#[derive(Default)]
pub struct SchemaTopic {
    /// For each table definition, the index of its table's name in `current`.
    names: Vec<usize>,
    by_name: HashMap<String, usize>,
    /// The definition of each table that was last published.
    current: Vec<Option<TableId>>,
    has_shared: bool,
}

impl SchemaTopic {
    pub fn define(&mut self, plan: &Plan) {
        let next = self.by_name.len();
        self.names.push(*self.by_name.entry(plan.table.name.to_string()).or_insert(next));
        self.current.resize(self.by_name.len(), None);
    }

    /// Publishes the schema, unless it is the last that this table had.
    #[inline]
    pub fn announce(
        &mut self,
        cluster: &mut Cluster,
        topic: &str,
        plans: &[Plan],
        id: TableId,
        shared: Option<&Schema>,
    ) -> Result<()> {
        let last = self.current[self.names[id.0]].replace(id);
        let schema = plans[id.0].encoder.schema();
        if last.is_some_and(|last| last == id || plans[last.0].encoder.schema() == schema) {
            return Ok(());
        }
        let shared = shared.filter(|_| !std::mem::replace(&mut self.has_shared, true));
        for Schema { table, text, .. } in shared.into_iter().chain(schema) {
            let (topic, key, value) = (cluster.find(topic)?, Some(table.as_bytes()), Some(text.as_bytes()));
            cluster.send(topic, Message { key, value, ..Message::default() })?;
        }
        // Topics have no order among them, so the data waits until the schema is there.
        cluster.link.drain()
    }
}

/// The id of each schema, for each topic that it has gone to.
pub struct Registered {
    registry: Registry,
    /// By topic and the schema's address.
    prefixes: HashMap<(TopicId, usize), Known>,
}

/// A schema that no plan owns is kept here, so that its address cannot come to mean another.
type Known = (Prefix, Option<Arc<Schema>>);

impl Registered {
    pub fn new(registry: Registry) -> Self {
        Self { registry, prefixes: HashMap::default() }
    }

    /// Fills the room that the plan has left in front of the key and the value.
    pub fn frame(&mut self, cluster: &Cluster, plan: &Plan, topic: TopicId, draft: &mut Draft) -> Result<()> {
        let own = [plan.encoder.key_schema().filter(|_| plan.has_key_schema()), plan.encoder.schema()];
        if own[1].is_none() {
            return Err(Error::usage("the format has no schema to register")
                .hint("Choose another, or remove schema.registry.url."));
        }
        let parts =
            [(Part::Key, draft.has_key, &mut draft.key), (Part::Value, draft.has_value, &mut draft.value)];
        for (part, _, bytes) in parts.into_iter().filter(|(_, exists, _)| *exists) {
            let shared = draft.schemas.as_ref().map(|schemas| &schemas[part as usize]);
            let Some(schema) = shared.map_or(own[part as usize], Option::as_deref) else { continue };
            let (prefix, _) = match self.prefixes.entry((topic, std::ptr::from_ref(schema).addr())) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert((
                    self.registry.prefix(&cluster.get(topic).name, part, schema)?,
                    shared.cloned().flatten(),
                )),
            };
            bytes[..prefix.len()].copy_from_slice(prefix);
        }
        Ok(())
    }
}
