//! `trail checkprm`: the verdict on each statement and property, with no database and no target.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use groups::{Home, log};
use mapping::{Matches, Planning};
use params::{Finding, Findings, Params, Program, Properties, Selection, Target, Verdict, read_text};
use serde_json::json;
use trail::model::TableDef;
use trail::{Error, IoContext, Kind, Reader, Result, Start, disk};

use crate::out::Out;
use crate::trail_files::file_range;

#[derive(Args)]
pub struct Options {
    /// Parameter files, property files, or folders of them
    #[arg(value_name = "FILE", required_unless_present = "reference")]
    paths: Vec<PathBuf>,
    /// Prints one JSON object for each statement or property
    #[arg(long)]
    json: bool,
    /// Shows which tables of this trail each TABLE and MAP matches
    #[arg(long, value_name = "PREFIX")]
    trail: Option<PathBuf>,
    /// Prints the reference of all parameters, as Markdown
    #[arg(long, exclusive = true)]
    reference: bool,
}

/// One file that was named or referred to, with the files that it includes.
struct Checked {
    path: PathBuf,
    kind: String,
    findings: Findings,
    /// What would stop a run on this host, but is no fault of the file.
    warnings: Vec<String>,
    selections: Vec<Selection>,
}

pub fn execute(options: &Options, home: &Home, out: &mut Out) -> Result<()> {
    if options.reference {
        return out.line(params::reference_page());
    }
    let tables = options.trail.as_ref().map(|trail| tables_of(&home.path(trail))).transpose()?;
    let (files, mut printed, mut misfits) = (check_all(&options.paths, home)?, HashSet::new(), 0);
    for file in &files {
        let mut lines =
            vec![format!("{} ({}): {}", file.path.display(), file.kind, tally(file.findings.iter()))];
        // GLOBALS, and a file that several others include, are shown once.
        let (repeated, findings): (Vec<_>, Vec<_>) =
            file.findings.iter().partition(|finding| printed.contains(&identity(finding)));
        printed.extend(findings.iter().copied().map(identity));
        if options.json {
            findings.iter().try_for_each(|finding| out.line(to_json(finding)))?;
        } else {
            lines.extend(findings.iter().filter(|finding| !finding.reason.is_empty()).map(indented));
            lines.extend(pointers_to(&repeated));
        }
        lines.extend(file.warnings.iter().map(|warning| indented(&format!("warning: {warning}"))));
        for matches in tables
            .iter()
            .flat_map(|tables| file.selections.iter().flat_map(|selection| selection.matches(tables)))
        {
            misfits += matches.tables.iter().filter(|(_, target)| target.is_err()).count();
            lines.push(indented(&describe(&matches)));
        }
        let is_unselected =
            |table: &&Arc<TableDef>| !file.selections.iter().any(|selection| selection.selects(&table.name));
        let unselected: BTreeSet<_> =
            tables.iter().flatten().filter(is_unselected).map(|table| table.name.to_string()).collect();
        if !unselected.is_empty() && !file.selections.is_empty() {
            lines.push(format!("  no statement selects {}", Vec::from_iter(unselected).join(", ")));
        }
        match options.json {
            true => lines[1..].iter().for_each(|line| log::to_stderr(line.trim_start())),
            false => out.line(lines.join("\n"))?,
        }
    }
    if !options.json {
        out.line(summary(&files))?;
    }
    match (files.iter().filter(|file| file.findings.refused().next().is_some()).count(), misfits) {
        (0, 0) => Ok(()),
        (0, _) => Err(Error::usage("some statements do not fit the tables that they match")),
        (refused, _) => {
            Err(Error::usage(format!("{refused} of {} files cannot run as they are", files.len())))
        }
    }
}

fn check_all(paths: &[PathBuf], home: &Home) -> Result<Vec<Checked>> {
    let mut queue = Vec::new();
    for path in paths.iter().map(|path| home.path(path)) {
        if path.is_dir() { queue.extend(files_in(&path)?) } else { queue.push(path) }
    }
    let (mut files, mut seen) = (Vec::<Checked>::new(), HashSet::new());
    queue.reverse();
    while let Some(path) = queue.pop() {
        if seen.insert(real(&path)) {
            files.push(if is_properties(&path) {
                check_properties(&path)?
            } else {
                check_parameters(&path, &mut queue)?
            });
        }
    }
    // A part of another file is not a whole one, and has been judged there.
    let parts = |file: &Checked| {
        let places = file.findings.iter().map(|finding| &*finding.place.file);
        places.filter(|part| *part != file.path && !part.ends_with("GLOBALS")).map(real).collect::<Vec<_>>()
    };
    let included: HashSet<_> =
        files.iter().filter(|file| !is_properties(&file.path)).flat_map(parts).collect();
    let whole: Vec<_> = files.iter().map(|file| !included.contains(&real(&file.path))).collect();
    let is_cycle = !whole.contains(&true);
    Ok(files
        .into_iter()
        .zip(whole)
        .filter(|(_, is_whole)| *is_whole || is_cycle)
        .map(|(file, _)| file)
        .collect())
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|wanted| found.eq_ignore_ascii_case(wanted)))
}

fn is_properties(path: &Path) -> bool {
    has_extension(path, &["props", "properties"])
}

/// The files to check in a folder, and in its `dirprm` if it is a home.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for folder in [folder.to_owned(), folder.join("dirprm")].iter().filter(|folder| folder.is_dir()) {
        for entry in folder.read_dir().doing("list", folder)? {
            let path = entry.doing("list", folder)?.path();
            files.push(path.strip_prefix(".").unwrap_or(&path).to_owned());
        }
    }
    files.retain(|path| {
        path.is_file() && (has_extension(path, &["prm"]) || is_properties(path) || path.ends_with("GLOBALS"))
    });
    files.sort_by_key(|path| (is_properties(path), path.clone()));
    if files.is_empty() {
        return Err(Error::usage(format!("{} holds no .prm, .props or .properties file", folder.display())));
    }
    Ok(files)
}

/// Where the paths in a file start: above its `dirprm`, or else in the current home.
fn home_of(file: &Path) -> &Path {
    file.parent().filter(|folder| folder.ends_with("dirprm")).and_then(Path::parent).unwrap_or(Path::new(""))
}

/// Puts the property file that it refers to on the queue.
fn check_parameters(path: &Path, queue: &mut Vec<PathBuf>) -> Result<Checked> {
    let text = read_text(path)?;
    let programs: &[Program] = match path.ends_with("GLOBALS") {
        true => &[Program::Globals],
        false => &[Program::Extract, Program::Replicat, Program::Manager],
    };
    let readings = programs.iter().map(|program| Params::parse(home_of(path), path, &text, *program));
    let understood = |params: &Params| params.findings.iter().filter(|finding| !finding.is_malformed).count();
    // The file counts as the kind of file for which most of its statements are valid.
    let mut params = readings
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .rev()
        .max_by_key(understood)
        .expect("there is a program");
    let mut warnings: Vec<_> = params.missing_keys().iter().map(ToString::to_string).collect();
    let feature = if params.source.postgres.database.is_some() { "postgres" } else { "oracle" };
    if params.source.has_database()
        && params.extract.source_files.is_empty()
        && !crate::version::has_feature(feature)
    {
        warnings.push(Error::not_built(feature).to_string());
    }
    if let Some(Target::Postgres(_)) = &params.replicat.target {
        match params.handler_properties() {
            Ok(properties) => {
                params.findings.extend(handlers::build(&properties, &host_of(path)).1.only_refused());
            }
            Err(error) => warnings.push(error.to_string()),
        }
    }
    if let Some(Target::Handlers(properties)) = &params.replicat.target {
        let beside = properties.file_name().map(|name| path.with_file_name(name));
        match [Some(properties.clone()), beside].into_iter().flatten().find(|candidate| candidate.is_file()) {
            Some(found) => queue.push(found),
            None => warnings.push(format!(
                "the property file {} is not there, so it was not checked",
                properties.display()
            )),
        }
    }
    let mut selections: Vec<_> = params.extract.outputs.into_iter().map(|output| output.selection).collect();
    selections.extend((params.program == Program::Replicat).then_some(params.replicat.selection));
    Ok(Checked {
        path: path.to_owned(),
        kind: params.program.to_string(),
        findings: params.findings,
        warnings,
        selections,
    })
}

fn host_of(path: &Path) -> handlers::Host {
    handlers::Host { home: home_of(path).to_owned(), group: Some("CHECK".into()), ..Default::default() }
}

fn check_properties(path: &Path) -> Result<Checked> {
    let properties = Properties::read(path)?;
    let host = host_of(path);
    let is_for_handlers = |key: &&str| key.to_ascii_lowercase().starts_with("gg.");
    let keys = properties.scope("").keys();
    let (kind, findings) = match keys.is_empty() || keys.iter().any(is_for_handlers) {
        true => ("handlers", handlers::build(&properties, &host).1),
        false if handlers::is_for_rpc_client(&properties) => {
            ("Flume client", handlers::check_rpc_client(&properties))
        }
        #[cfg(feature = "kafka")]
        false => ("Kafka producer", handlers::check_producer(&properties, &host.home)),
        #[cfg(not(feature = "kafka"))]
        false => {
            return Err(Error::not_built("kafka").at(format!("{}, a Kafka producer's file", path.display())));
        }
    };
    Ok(Checked {
        path: path.to_owned(),
        kind: kind.into(),
        findings,
        warnings: Vec::new(),
        selections: Vec::new(),
    })
}

fn tables_of(path: &Path) -> Result<Vec<Arc<TableDef>>> {
    let mut reader = Reader::new(disk::os(), file_range(path)?.trail, None, Start::First);
    let mut tables = reader.skim_definitions().map_err(|error| match error.kind() {
        Kind::Data => error.into_kind(Kind::Usage),
        _ => error,
    })?;
    tables.sort_by(|a, b| (&a.name, a.columns.len()).cmp(&(&b.name, b.columns.len())));
    Ok(tables)
}

fn identity(finding: &Finding) -> (PathBuf, u32, String, String) {
    (real(&finding.place.file), finding.place.line, finding.name.clone(), finding.reason.clone())
}

/// Accounts for the remarks that a file's tally counts but that an earlier file has shown.
fn pointers_to(repeated: &[&Finding]) -> BTreeSet<String> {
    let remarks = repeated.iter().filter(|finding| !finding.reason.is_empty());
    remarks.map(|finding| format!("  for {}, see above", finding.place.file.display())).collect()
}

fn to_json(finding: &Finding) -> serde_json::Value {
    let Finding { place, name, verdict, reason, is_malformed, .. } = finding;
    json!({
        "file": place.file.to_string_lossy(), "line": place.line, "name": name, "verdict": verdict.to_string(),
        "reason": reason, "malformed": is_malformed,
    })
}

fn indented(text: &impl ToString) -> String {
    format!("  {}", text.to_string().replace('\n', "\n  "))
}

fn describe(Matches { place, source, tables }: &Matches) -> String {
    let mut lines: Vec<_> = tables
        .iter()
        .map(|(table, target)| match target {
            Ok(target) => format!("\n  {table} -> {target}"),
            Err(error) => format!("\n  {table} does not fit: {}", error.message()),
        })
        .collect();
    lines.dedup();
    format!("{place}: {source} matches{}", if lines.is_empty() { " no table".into() } else { lines.concat() })
}

fn tally<'a>(findings: impl Iterator<Item = &'a Finding>) -> String {
    let verdicts: Vec<_> = findings.map(|finding| finding.verdict).collect();
    let count = |wanted| verdicts.iter().filter(|verdict| **verdict == wanted).count();
    let [honoured, idle, refused] = [Verdict::Honoured, Verdict::NoEffect, Verdict::Refused].map(count);
    format!("{honoured} honoured, {idle} with no effect, {refused} refused")
}

fn summary(files: &[Checked]) -> String {
    let ready = files.iter().filter(|file| file.findings.refused().next().is_none()).count();
    let mut seen = HashSet::new();
    let findings: Vec<_> = files
        .iter()
        .flat_map(|file| file.findings.iter())
        .filter(|finding| seen.insert(identity(finding)))
        .collect();
    let mut text = format!(
        "\nMigration summary\n  {ready} of {} files have nothing refused\n  statements and properties: {}\n",
        files.len(),
        tally(findings.iter().copied())
    );
    let mut to_change = BTreeMap::<&str, Vec<String>>::new();
    for finding in findings.iter().filter(|finding| finding.verdict == Verdict::Refused) {
        to_change.entry(&finding.name).or_default().push(finding.place.to_string());
    }
    for (name, places) in to_change {
        text.push_str(&format!("  change {name} at {}\n", places.join(", ")));
    }
    match files.iter().map(|file| file.warnings.len()).sum::<usize>() {
        0 => text,
        count => format!("{text}  warnings to see to before a run: {count}\n"),
    }
}
