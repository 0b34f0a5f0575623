//! What a group is called, and which program it runs.

use std::fmt::{self, Display};
use std::str::FromStr;

use bincode::{Decode, Encode};
use trail::{Error, Result};

const MAX_NAME_CHARS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub enum Program {
    Manager,
    Extract,
    Replicat,
}

impl Program {
    /// In lower case, as in a command line.
    pub fn command(self) -> &'static str {
        match self {
            Self::Manager => "manager",
            Self::Extract => "extract",
            Self::Replicat => "replicat",
        }
    }
}

/// In upper case, as GGSCI prints it.
impl Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.command().to_ascii_uppercase())
    }
}

/// Held in upper case. It is always safe as part of a file name. Extracts and replicats share one set of names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupName(String);

impl GroupName {
    /// The name under which the manager keeps its files. No group can have it.
    pub fn manager() -> Self {
        Self("MGR".to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// As users type it, and as its parameter file is named.
    pub fn lower(&self) -> String {
        self.0.to_ascii_lowercase()
    }
}

impl FromStr for GroupName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-$#".contains(c);
        if !(1..=MAX_NAME_CHARS).contains(&text.len())
            || !text.chars().all(is_allowed)
            || text.starts_with('-')
        {
            return Err(Error::usage(format!("`{}` is not a group name", text.escape_debug()))
                .hint(format!("Use up to {MAX_NAME_CHARS} letters, digits and the signs _ - $ #.")));
        }
        let name = Self(text.to_ascii_uppercase());
        if name == Self::manager() || name.0 == "MANAGER" {
            return Err(Error::usage(format!("the name {name} is the manager's")).hint("Choose another."));
        }
        Ok(name)
    }
}

impl Display for GroupName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Clone, Copy)]
pub struct RunSpec<'a> {
    pub program: Program,
    /// A run without a name takes no lock, publishes nothing and writes a report only if it is given one.
    pub name: Option<&'a GroupName>,
    /// In place of `dirrpt/NAME.rpt`. Standard error then gets only warnings and errors.
    pub report_file: Option<&'a std::path::Path>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_ignores_case_and_cannot_lead_out_of_a_folder() {
        assert_eq!("rKafka_1".parse::<GroupName>().unwrap().as_str(), "RKAFKA_1");
        for bad in ["", "../x", "a/b", "a.b", "a b", "é", "-x", "*", "mgr", &"x".repeat(33)] {
            assert!(bad.parse::<GroupName>().is_err(), "{bad}");
        }
    }
}
