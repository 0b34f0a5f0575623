//! Tells consumers of schemas: on the schema topic, and through a registry.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use trail::Result;

use super::link::Message;
use super::plan::{Draft, Plan};
use super::registry::{Part, Prefix, Registries, Registry};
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
    /// For keys and for values.
    registries: [Option<Registry>; 2],
    /// By topic and the schema's address.
    prefixes: HashMap<(TopicId, usize), Known>,
}

/// A schema that no plan owns is kept here, so that its address cannot come to mean another.
type Known = (Prefix, Option<Arc<Schema>>);

impl Registered {
    /// `None` if there is no registry.
    pub fn new(settings: &Registries) -> Result<Option<Self>> {
        let [key, value] =
            settings.each_ref().map(|settings| settings.as_deref().map(Registry::new).transpose());
        let registries = [key?, value?];
        Ok(registries.iter().any(Option::is_some).then(|| Self { registries, prefixes: HashMap::default() }))
    }

    /// Fills the room that was left in front of the key and the value. `own` are the schemas of the draft's table.
    pub fn frame(
        &mut self,
        cluster: &Cluster,
        own: [Option<&Schema>; 2],
        topic: TopicId,
        draft: &mut Draft,
    ) -> Result<()> {
        let parts =
            [(Part::Key, draft.has_key, &mut draft.key), (Part::Value, draft.has_value, &mut draft.value)];
        for (part, _, bytes) in parts.into_iter().filter(|(_, exists, _)| *exists) {
            let shared = draft.schemas.as_ref().map(|schemas| &schemas[part as usize]);
            let schema = shared.map_or(own[part as usize], Option::as_deref);
            let Some((schema, registry)) = schema.zip(self.registries[part as usize].as_ref()) else {
                continue;
            };
            let (prefix, _) = match self.prefixes.entry((topic, std::ptr::from_ref(schema).addr())) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert((
                    registry.prefix(&cluster.get(topic).name, part, schema)?,
                    shared.cloned().flatten(),
                )),
            };
            bytes[..prefix.len()].copy_from_slice(prefix);
        }
        Ok(())
    }
}
