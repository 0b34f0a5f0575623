//! `ADD`, `ALTER` and `DELETE`

use extract::group::AddedTrail;
use groups::{GroupName, Program};
use trail::model::Scn;
use trail::{Error, Position, Rba, Result, Seqno};

use super::heartbeats;
use super::words::Words;
use super::{Shell, database};
use crate::group::Group;
use crate::{cli, extract_command, replicat_command};

impl Shell<'_> {
    /// Runs `extract VERB NAME FLAGS` or `replicat VERB NAME FLAGS` in this process.
    pub(super) fn delegate(&mut self, group: &Group, verb: &str, flags: &[String]) -> Result<()> {
        let line = [group.program.command(), verb, group.name.as_str()]
            .into_iter()
            .chain(flags.iter().map(String::as_str));
        match group.program {
            Program::Replicat => replicat_command::execute(cli::parse(line)?, self.home, self.out),
            _ => extract_command::execute(cli::parse(line)?, self.home, self.out),
        }
    }
}

pub fn add(shell: &mut Shell<'_>, words: &mut Words) -> Result<()> {
    let objects =
        [&["EXTRACT", "EXTTRAIL", "RMTTRAIL", "REPLICAT"][..], &database::OBJECTS, &heartbeats::OBJECTS[..1]]
            .concat();
    // `EXT` is short for EXTRACT, though EXTTRAIL begins alike.
    let program = match words.keyword(&objects[..1]).map_or_else(|| words.one_of(&objects), Ok)? {
        "EXTRACT" => Program::Extract,
        "REPLICAT" => Program::Replicat,
        trail @ ("EXTTRAIL" | "RMTTRAIL") => return add_trail(shell, trail, words),
        "HEARTBEATTABLE" => return heartbeats::change(shell, words),
        object => return database::add(shell, object, words),
    };
    let group = Group { program, name: words.parsed::<GroupName>("a name for the group")? };
    let flags = flags(program, words)?;
    shell.record();
    match &flags[..] {
        [only] if only == "--special-run" => shell.out.line(replicat::add_special(shell.home, &group.name)?),
        _ => shell.delegate(&group, "add", &flags),
    }
}

pub fn alter(shell: &mut Shell<'_>, words: &mut Words) -> Result<()> {
    match shell.object(words, &["CREDENTIALSTORE", "HEARTBEATTABLE"])? {
        Some("CREDENTIALSTORE") => return database::alter(shell, words),
        Some(_) => return heartbeats::change(shell, words),
        None => {}
    }
    let groups = shell.select(words)?.groups;
    let options = words.rest();
    shell.record();
    shell.for_each(&groups, |shell, group| {
        shell.delegate(group, "alter", &flags(group.program, &mut Words::split(&options))?)
    })
}

pub fn delete(shell: &mut Shell<'_>, words: &mut Words) -> Result<()> {
    let is_confirmed = words.bang();
    if shell.object(words, &heartbeats::OBJECTS)?.is_some() {
        return heartbeats::change(shell, words);
    }
    if shell.other_object(words, &["EXTTRAIL", "RMTTRAIL"])?.is_some() {
        let prefix = words.value("a trail's prefix")?;
        words.end()?;
        shell.record();
        return shell.out.line(extract::group::delete_trail(shell.home, &prefix)?);
    }
    let selected = shell.select(words)?;
    words.end()?;
    if selected.has_wildcard && !is_confirmed && !selected.groups.is_empty() {
        let names: Vec<_> = selected.groups.iter().map(Group::to_string).collect();
        return Err(Error::usage(format!("that would delete {}", names.join(", ")))
            .hint("To confirm, end the command with !"));
    }
    shell.record();
    shell.for_each(&selected.groups, |shell, group| shell.delegate(group, "delete", &[]))
}

/// The options of `ADD` and `ALTER`, as the program's own command line has them.
fn flags(program: Program, words: &mut Words) -> Result<Vec<String>> {
    let own: &[&str] = match program {
        Program::Replicat => &[
            "EXTTRAIL",
            "EXTFILE",
            "SPECIALRUN",
            "POS",
            "CHECKPOINTTABLE",
            "NODBCHECKPOINT",
            "PARALLEL",
            "ACCEPTGAP",
            "TAKEOVER",
        ],
        _ => &["TRANLOG", "EXTTRAILSOURCE", "EXTFILESOURCE", "SOURCEISTABLE", "ETROLLOVER", "THREADS"],
    };
    let options =
        [&["BEGIN", "EXTSEQNO", "EXTRBA", "SCN", "UNDO", "FORGETSHARES", "FORCE", "INTEGRATED", "DESC"], own]
            .concat();
    let mut flags = Vec::new();
    while let Some(option) = words.option(&options)? {
        flags.push(match option {
            "BEGIN" => format!("--begin={}", words.time()?),
            "EXTSEQNO" => format!("--extseqno={}", words.parsed::<Seqno>("a sequence number")?),
            "EXTRBA" => format!("--extrba={}", words.parsed::<Rba>("an RBA")?),
            "POS" => format!("--pos={}", words.parsed::<Position>("a position")?.pos()),
            "SCN" if program == Program::Replicat => format!("--at-scn={}", words.parsed::<Scn>("an SCN")?),
            "SCN" => format!("--scn={}", words.parsed::<Scn>("an SCN")?),
            "EXTTRAIL" => format!("--trail={}", words.value("a trail's prefix")?),
            "EXTFILE" => format!("--file={}", words.value("a file")?),
            "EXTTRAILSOURCE" => format!("--source-trail={}", words.value("a trail's prefix")?),
            "EXTFILESOURCE" => format!("--source-file={}", words.value("a file")?),
            "SOURCEISTABLE" => "--source-is-table".to_owned(),
            "SPECIALRUN" => "--special-run".to_owned(),
            "ETROLLOVER" => "--etrollover".to_owned(),
            "ACCEPTGAP" => "--accept-gap".to_owned(),
            "TAKEOVER" => "--take-over".to_owned(),
            "FORGETSHARES" => "--forget-shares".to_owned(),
            "FORCE" => "--force".to_owned(),
            "UNDO" => "--undo".to_owned(),
            "TRANLOG" => continue,
            _ => {
                note_no_effect(option, words)?;
                continue;
            }
        });
    }
    Ok(flags)
}

fn note_no_effect(option: &str, words: &mut Words) -> Result<()> {
    let (takes_value, reason) = match option {
        "CHECKPOINTTABLE" | "NODBCHECKPOINT" => {
            (option == "CHECKPOINTTABLE", "each handler keeps its position where it can do so safely")
        }
        "THREADS" => (true, "all threads of the database are mined"),
        "DESC" => (true, "descriptions are not kept"),
        _ => (false, "there is one kind of extract and one of replicat"),
    };
    takes_value.then(|| words.value("a value")).transpose()?;
    tracing::info!("{option} has no effect: {reason}");
    Ok(())
}

fn add_trail(shell: &mut Shell<'_>, kind: &str, words: &mut Words) -> Result<()> {
    let prefix = words.value("a trail's prefix")?;
    let (mut trail, mut name) =
        (AddedTrail { prefix, is_remote: kind == "RMTTRAIL", ..AddedTrail::default() }, None);
    while let Some(option) = words.option(&["EXTRACT", "MEGABYTES", "SEQNO"])? {
        match option {
            "EXTRACT" => name = Some(words.parsed("an extract's name")?),
            "SEQNO" => trail.first_seqno = Some(words.parsed("a sequence number")?),
            _ => trail.roll_size = Some(words.number("a number of megabytes")?.saturating_mul(1 << 20)),
        }
    }
    if trail.roll_size == Some(0) {
        return Err(Error::usage("MEGABYTES must be at least 1"));
    }
    let name = name.ok_or_else(|| words.expected("EXTRACT and its name"))?;
    shell.record();
    shell.out.line(extract::group::add_trail(shell.home, &name, trail)?)
}
