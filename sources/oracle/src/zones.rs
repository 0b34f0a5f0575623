//! The zones that a trail's files were mined with. A later run that forgot one would shift times in silence.

use bincode::{Decode, Encode};
use extract::Emitter;
use params::ExtractSettings;
use trail::{Error, Result, Stored};

use crate::commit_clock::zone_name;

const NOTE: &str = "zones";

/// Each is empty for UTC.
#[derive(Default, PartialEq, Encode, Decode)]
struct Zones {
    source: String,
    database: String,
}

impl Stored for Zones {
    const NAME: &'static str = "extract's record of the source's zones";
    const TAG: [u8; 4] = *b"XZON";
    const VERSION: u16 = 1;
}

/// Fails if the last run named a zone and this one does not. Naming another is a choice.
pub(crate) fn keep(settings: &ExtractSettings, out: &mut Emitter) -> Result<()> {
    let stored: Zones = out.note(NOTE)?.unwrap_or_default();
    let name = |given: &Option<_>, earlier: &str, option: &str| match given {
        Some(zone) => Ok(zone_name(zone)),
        None if earlier.is_empty() => Ok(String::new()),
        None => Err(Error::usage(format!(
            "the trail was mined with {option} {earlier}, and this run names no such zone"
        ))
        .hint("Give it again. If it was wrong, give the right one, which may be UTC.")),
    };
    let zones = Zones {
        source: name(&settings.source_zone, &stored.source, "--source-timezone (SOURCETIMEZONE)")?,
        database: name(&settings.database_zone, &stored.database, "--db-timezone (DBTIMEZONE)")?,
    };
    out.set_note(NOTE, Some(&zones).filter(|zones| **zones != Zones::default()));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_is_read() {
        testkit::assert_sample(
            "extract-zones-1",
            &[Zones { source: "Europe/Berlin".into(), database: "+02:00".into() }],
        );
    }
}
