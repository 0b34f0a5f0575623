//! The variables that a parameter file sees.

use crate::Secret;

/// Those that `SETENV` assigned, over those of the process.
#[derive(Clone, Debug, Default)]
pub struct Environment(Vec<(String, Secret)>);

impl Environment {
    pub fn get(&self, name: &str) -> Option<String> {
        let assigned = self.0.iter().rfind(|(assigned, _)| assigned == name);
        assigned.map(|(_, value)| value.expose().to_owned()).or_else(|| std::env::var(name).ok())
    }

    /// What `SETENV` assigned, in order.
    pub fn assignments(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.expose()))
    }

    pub(crate) fn set(&mut self, name: String, value: String) {
        self.0.push((name, Secret::new(value)));
    }
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
