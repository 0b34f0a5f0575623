//! The README and `docs/`: each code block is run or checked, and each link leads somewhere.
//! `docs/internals/contributing.md` says how to mark a block.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use testkit::{Running, Sandbox, json_lines, repository};

use crate::compatibility::files_under;

const PROGRAMS: [&str; 3] = ["extract", "trail", "replicat"];

struct Page {
    /// From the root of the checkout.
    path: PathBuf,
    /// What lies outside the code blocks.
    prose: String,
    blocks: Vec<Block>,
}

struct Block {
    /// `file:line`
    place: String,
    language: String,
    /// The word after the language: `parse`, or a file's path.
    mark: Option<String>,
    text: String,
}

impl Page {
    fn read(path: PathBuf) -> Self {
        let text = fs::read_to_string(repository().join(&path)).unwrap();
        let (mut prose, mut blocks, mut lines) = (String::new(), Vec::new(), (1..).zip(text.lines()));
        while let Some((number, line)) = lines.next() {
            let Some((indent, info)) = line.split_once("```").filter(|(before, _)| before.trim().is_empty())
            else {
                prose += &format!("{line}\n");
                continue;
            };
            let body = lines.by_ref().take_while(|(_, line)| line.trim() != "```");
            let text =
                body.map(|(_, line)| format!("{}\n", line.strip_prefix(indent).unwrap_or(line))).collect();
            let mut words = info.split_whitespace().map(str::to_owned);
            let place = format!("{}:{number}", path.display());
            blocks.push(Block {
                place,
                language: words.next().unwrap_or_default(),
                mark: words.next(),
                text,
            });
        }
        Self { path, prose, blocks }
    }

    fn links(&self) -> impl Iterator<Item = &str> {
        self.prose.split("](").skip(1).filter_map(|rest| rest.split(')').next())
    }

    /// As GitHub makes them from the headings.
    fn anchors(&self) -> impl Iterator<Item = String> {
        self.prose.lines().filter(|line| line.starts_with('#')).map(|heading| {
            let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            words.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect()
        })
    }
}

fn pages() -> Vec<Page> {
    let docs = files_under(&repository().join("docs")).into_iter();
    let docs = docs.map(|path| path.strip_prefix(repository()).unwrap().to_owned());
    let paths = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    paths.chain(["README.md".into()]).map(Page::read).collect()
}

/// Each program and subcommand, with the words that lead to it.
pub fn all_commands() -> Vec<(String, clap::Command)> {
    let mut all: Vec<_> =
        console::command_lines().map(|program| (program.get_name().to_owned(), program)).into();
    let mut next = 0;
    while let Some((path, command)) = all.get(next).cloned() {
        all.extend(
            command.get_subcommands().map(|child| (format!("{path} {}", child.get_name()), child.clone())),
        );
        next += 1;
    }
    all
}

/// By the real command line of the program that the first word names.
pub fn parse(words: &[String]) -> Result<(), String> {
    let program =
        console::command_lines().into_iter().find(|program| program.get_name() == words[0]).unwrap();
    match program.try_get_matches_from(words) {
        Err(error) if error.use_stderr() => Err(format!("{}: {error}", words.join(" "))),
        _ => Ok(()),
    }
}

/// The simple commands of a script's line, without variables, `sudo` and redirections.
fn commands_in(line: &str) -> Result<Vec<Vec<String>>, String> {
    let words = shlex::split(line).ok_or_else(|| format!("unbalanced quotes: {line}"))?;
    let commands = words.split(|word| ["&&", "||", "|", "&", ";"].contains(&word.as_str())).map(|words| {
        let words = if words.starts_with(&["sudo".into(), "-u".into()]) { &words[3..] } else { words };
        let words = words.iter().skip_while(|word| word.contains('=') || *word == "sudo");
        words
            .take_while(|word| !word.starts_with(['>', '<']) && !word.starts_with("2>"))
            .cloned()
            .collect::<Vec<_>>()
    });
    Ok(commands.filter(|words| !words.is_empty()).collect())
}

/// Says whether it can run in a home, with no build and no server.
fn check_command(words: &[String], home: &Sandbox) -> Result<bool, String> {
    match words[0].as_str() {
        program if PROGRAMS.contains(&program) => {
            parse(words)?;
            let mut scripts = words.windows(2).filter(|pair| pair[0] == "-c");
            scripts.try_for_each(|pair| check_shell_command(&pair[1], home)).map(|()| true)
        }
        "make" => {
            let mut make = Command::new("make");
            let planned = make.arg("--dry-run").args(&words[1..]).current_dir(repository()).output().unwrap();
            if planned.status.success() {
                Ok(false)
            } else {
                Err(String::from_utf8_lossy(&planned.stderr).into())
            }
        }
        "cargo" => Ok(false),
        script if script.contains('/') && !script.starts_with('/') => {
            if repository().join(script).exists() {
                Ok(false)
            } else {
                Err(format!("there is no {script}"))
            }
        }
        _ => Ok(true),
    }
}

/// The shell has no way to parse a command without running it, so its keywords are looked for in its `HELP`.
fn check_shell_command(line: &str, home: &Sandbox) -> Result<(), String> {
    let words: Vec<_> = line.split([' ', ',']).filter(|word| !word.is_empty()).collect();
    let help = home.run(&format!("trail shell -c 'help {}'", words[0]));
    if help.code != Some(0) {
        return Err(format!("{line}: {}", help.stderr));
    }
    let known: Vec<_> =
        help.stdout.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty()).collect();
    let is_keyword = |word: &str| word.chars().all(|c| c.is_ascii_uppercase());
    let takes_a_name = |word: &str| ["TRANDATA", "SCHEMATRANDATA"].contains(&word);
    let is_known = |word: &str| ["MGR", "ER"].contains(&word) || known.contains(&word);
    match words.windows(2).find(|pair| is_keyword(pair[1]) && !is_known(pair[1]) && !takes_a_name(pair[0])) {
        Some(pair) => Err(format!("{line}: HELP {} has no {}", words[0], pair[1])),
        None => Ok(()),
    }
}

/// A fragment may lack statements, but none of its own may be refused.
fn check_settings(block: &Block, file: &str) -> Result<(), String> {
    let home = Sandbox::default();
    home.write(file, &block.text);
    let verdicts = json_lines(&home.run(&format!("trail checkprm {file} --json")).stdout);
    let is_written = |verdict: &&serde_json::Value| {
        let line = block.text.lines().nth((verdict["line"].as_u64().unwrap() as usize).saturating_sub(1));
        line.is_some_and(|line| line.trim_start().starts_with(verdict["name"].as_str().unwrap()))
    };
    let own: Vec<_> = verdicts.iter().filter(is_written).collect();
    let lacks_a_file =
        |verdict: &serde_json::Value| verdict["reason"].as_str().unwrap().contains("No such file");
    match own.iter().find(|verdict| verdict["verdict"] == "refused" && !lacks_a_file(verdict)) {
        Some(verdict) => Err(verdict.to_string()),
        None if own.is_empty() => Err("checkprm finds nothing in it".into()),
        None => Ok(()),
    }
}

/// Gives the lines of the block that are to be run.
fn check_block(block: &Block, home: &Sandbox) -> Result<String, String> {
    let mut script = String::new();
    match (block.language.as_str(), block.mark.as_deref()) {
        ("sh", mark @ (None | Some("parse"))) => {
            for line in block.text.replace("\\\n", " ").lines() {
                let checks = commands_in(line)?.into_iter().map(|words| check_command(&words, home));
                if !checks.collect::<Result<Vec<_>, _>>()?.contains(&false) && mark.is_none() {
                    script += &format!("{line}\n");
                }
            }
        }
        ("console", None) => {
            for line in block.text.lines().filter_map(|line| line.strip_prefix("$ ")) {
                commands_in(line)?.iter().try_for_each(|words| check_command(words, home).map(drop))?;
            }
        }
        ("ggsci", None) => {
            let mut lines = block.text.lines().filter(|line| !line.is_empty() && !line.starts_with("--"));
            lines.try_for_each(|line| check_shell_command(line, home))?;
        }
        ("prm" | "properties", file) => {
            check_settings(block, &format!("dirprm/fragment.{}", block.language))?;
            script
                .extend(file.map(|file| format!("cat >{file} <<'END OF FILE'\n{}END OF FILE\n", block.text)));
        }
        ("rust", Some(file)) => {
            let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
            if !words(&fs::read_to_string(repository().join(file)).unwrap()).contains(&words(&block.text)) {
                return Err(format!("it is no excerpt of {file}"));
            }
        }
        ("text" | "sql" | "json" | "xml" | "promql" | "mermaid", None) => {}
        _ => return Err("mark it as docs/internals/contributing.md says".into()),
    }
    Ok(script)
}

fn run(script: &str, home: &Sandbox) -> Result<(), String> {
    let programs = Path::new(env!("CARGO_BIN_EXE_trail")).parent().unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    let mut bash = Command::new("bash");
    bash.args(["-e", "-o", "pipefail", "-x", "-c", script]).current_dir(home.path("")).stdin(Stdio::null());
    bash.env("PATH", path).env("HOME", home.path("")).env("TZ", "UTC").env_remove("KAFKA_BOOTSTRAP");
    let output = Running::start(bash).wait();
    if output.code == Some(0) { Ok(()) } else { Err(output.stderr) }
}

#[test]
fn each_code_block_runs_or_parses() {
    let (mut faults, mut scripts) = (Vec::new(), 0);
    for page in pages() {
        let (home, mut script) = (Sandbox::default(), String::new());
        for block in &page.blocks {
            match check_block(block, &home) {
                Ok(lines) => script += &lines,
                Err(fault) => faults.push(format!("{}: {fault}", block.place)),
            }
        }
        if !script.is_empty() {
            let has_its_own_home = script.contains("trail init");
            let start = if has_its_own_home { "" } else { SAMPLE_HOME };
            let outcome = run(&format!("{start}{script}"), &home);
            faults.extend(outcome.err().map(|fault| format!("{}: {fault}", page.path.display())));
            scripts += 1;
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    assert!(scripts >= 7, "only {scripts} pages have commands that ran");
}

/// Where a page's commands start, unless they lay out a home themselves.
const SAMPLE_HOME: &str = "trail init files --sample\nextract paramfile dirprm/extfiles.prm --until-end\n";

#[test]
fn a_wrong_block_is_noticed() {
    let home = Sandbox::default();
    for (language, text) in [
        ("sh", "cd x && replicat run r --untl-end"),
        ("sh", "make nothing"),
        ("sh", "tests/nothing start"),
        ("console", "$ trail dumb dirdat/or"),
        ("ggsci", "ALTER r, EXTSEQ_NO 1, EXTRBAS 0"),
        ("prm", "REPLICAT r\nGROUPTRANSOP 5"),
        ("properties", "gg.handlerlist=f\ngg.handler.f.type=filewriter\ngg.handler.f.formats=json"),
        ("", "trail demo"),
    ] {
        let block = Block { place: String::new(), language: language.into(), mark: None, text: text.into() };
        assert!(check_block(&block, &home).is_err(), "{text}");
    }
    assert!(run("trail verify dirdat/absent | cat\ntrue", &home).is_err());
}

#[test]
fn each_link_leads_somewhere_and_the_index_lists_each_page() {
    let (pages, mut faults) = (pages(), Vec::new());
    for page in &pages {
        for link in page.links().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let is_there = repository().join(&target).exists()
                && (anchor.is_empty() || Page::read(target).anchors().any(|found| found == anchor));
            faults.extend((!is_there).then(|| format!("{}: {link} leads nowhere", page.path.display())));
        }
    }
    let index = Page::read("docs/README.md".into());
    let listed: BTreeSet<_> = index.links().map(|link| index.path.with_file_name(link)).collect();
    let unlisted =
        pages.iter().filter(|page| !page.path.ends_with("README.md") && !listed.contains(&page.path));
    faults.extend(unlisted.map(|page| format!("docs/README.md does not list {}", page.path.display())));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
