//! Why a statement is refused.

pub(crate) type Parsed<T = ()> = Result<T, Fault>;

/// Why a statement is refused, and at which offset of it.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub(super) at: usize,
    pub(super) reason: String,
    pub(super) is_malformed: bool,
}

impl Fault {
    pub fn malformed(at: usize, reason: impl Into<String>) -> Self {
        Self { at, reason: reason.into(), is_malformed: true }
    }

    /// Adds how a function is written, unless an inner one has done so.
    pub fn with_usage(mut self, syntax: &str) -> Self {
        const LEAD: &str = " (it is written ";
        if self.is_malformed && !self.reason.contains(LEAD) {
            self.reason = format!("{}{LEAD}{syntax})", self.reason);
        }
        self
    }
}
