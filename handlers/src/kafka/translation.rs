//! A producer file while its keys are being translated.

use params::Scope;
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;

/// Collects librdkafka's settings, and remembers which keys have been dealt with.
pub struct Translation<'a> {
    pub scope: Scope<'a>,
    pub config: ClientConfig,
    pub taken: Vec<String>,
}

impl<'a> Translation<'a> {
    /// The scope, in which the caller must now give `keys` their verdict.
    pub fn take(&mut self, keys: &[&str]) -> Scope<'a> {
        self.taken.extend(keys.iter().map(|key| key.to_ascii_lowercase()));
        self.scope.clone()
    }

    pub fn text(&mut self, key: &str) -> Option<&'a str> {
        self.take(&[key]).text(key)
    }

    /// Whichever of a setting's names is used, and its value.
    pub fn number(&mut self, names: &[&'static str]) -> Option<(&'static str, u64)> {
        let scope = self.take(names);
        let mut used = names.iter().filter(|name| scope.has(name));
        let name = *used.next()?;
        used.for_each(|other| scope.no_effect(other, &format!("{name} sets it")));
        Some((name, scope.number(name)?))
    }

    /// Sets librdkafka's `name`, or refuses the `key` that it came from.
    pub fn set(&mut self, key: &str, name: &str, value: &str) {
        match ClientConfig::new().set(name, value).create_native_config() {
            Ok(_) => drop(self.config.set(name, value)),
            Err(KafkaError::ClientConfig(_, cause, ..)) => self.scope.reject(key, &cause),
            Err(_) => self.scope.reject(key, "it holds a character that no setting may have"),
        }
    }
}
