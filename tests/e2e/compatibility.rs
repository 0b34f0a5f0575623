//! The two promises of `docs/compatibility.md`. The samples themselves are opened by the tests that it names.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use testkit::{Sandbox, json_lines, repository};

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// The tag and the present version of each `impl Stored`, but for those of tests.
fn stored_records() -> Vec<(String, u16)> {
    let crates = fs::read_dir(repository()).unwrap().map(|entry| entry.unwrap().path().join("src"));
    let folders = crates.chain([repository().join("sources")]);
    let sources = folders.filter(|folder| folder.is_dir()).flat_map(|folder| files_under(&folder));
    let sources =
        sources.filter(|path| !path.ends_with("handlers/src/example.rs") && !path.ends_with("tests.rs"));
    let texts: Vec<_> = sources.map(|path| fs::read_to_string(path).unwrap()).collect();
    let records = texts.iter().flat_map(|text| text.split("\nimpl Stored for ").skip(1)).map(|rest| {
        let after = |start: &str, end: char| rest.split_once(start).unwrap().1.split(end).next().unwrap();
        (after("TAG: [u8; 4] = *b\"", '"').to_owned(), after("VERSION: u16 = ", ';').parse().unwrap())
    });
    records.collect()
}

#[test]
fn each_version_of_each_stored_record_has_a_sample_and_is_on_the_page() {
    let samples = files_under(&repository().join("tests/data/formats"));
    let samples: Vec<u8> = samples.iter().flat_map(|path| fs::read(path).unwrap()).collect();
    let page = fs::read_to_string(repository().join("docs/compatibility.md")).unwrap();
    let (records, mut tags) = (stored_records(), BTreeSet::new());
    assert!(records.len() > 25, "{records:?}");
    for (tag, present) in records {
        assert!(tags.insert(tag.clone()), "two records have the tag {tag}");
        assert!(page.contains(&format!("`{tag}`")), "docs/compatibility.md lacks {tag}");
        for version in 1..=present {
            let start = [b"RDTC", tag.as_bytes(), &version.to_le_bytes()].concat();
            let is_sampled = samples.windows(start.len()).any(|bytes| bytes == start);
            assert!(is_sampled, "tests/data/formats has no sample of {tag}, version {version}");
        }
    }
}

#[test]
fn each_program_names_the_versions_that_the_page_gives() {
    let (home, page) =
        (Sandbox::default(), fs::read_to_string(repository().join("docs/compatibility.md")).unwrap());
    for program in ["extract", "trail", "replicat"] {
        let printed = home.ok(&format!("{program} --version")).stdout;
        assert!(printed.starts_with(&format!("{program} {} ", env!("CARGO_PKG_VERSION"))), "{printed}");
        let formats: Vec<_> = printed.split_once("Format versions:\n").unwrap().1.lines().collect();
        assert!(formats.len() >= 9, "{printed}");
        for (name, version) in formats.iter().map(|line| line.rsplit_once(' ').unwrap()) {
            assert!(page.contains(&format!("| {} | {version} |", name.trim())), "{name}");
        }
    }
}

/// Each name that a script can depend on, as one line.
fn interface() -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for (path, command) in crate::manual::all_commands() {
        for argument in command.get_arguments() {
            let long = argument.get_long().into_iter().chain(argument.get_all_aliases().unwrap_or_default());
            let flags = long
                .map(|name| format!("--{name}"))
                .chain(argument.get_short().map(|letter| format!("-{letter}")));
            names.extend(flags.map(|flag| format!("command: {path} {flag}")));
            names.extend(
                argument.get_possible_values().iter().filter(|_| argument.get_action().takes_values()).map(
                    |value| {
                        format!(
                            "command: {path} {}={}",
                            argument.get_long().unwrap_or("argument"),
                            value.get_name()
                        )
                    },
                ),
            );
        }
        names.insert(format!("command: {path}"));
    }

    let home = Sandbox::default();
    home.ok("trail init files --sample");
    home.ok("extract paramfile dirprm/extfiles.prm --until-end");
    home.ok("replicat add rfiles --trail dirdat/or");
    home.ok("replicat run rfiles --until-end");
    for line in
        ["trail dump dirdat/or", "trail checkprm dirprm", "extract info extfiles", "replicat info rfiles"]
    {
        for object in json_lines(&home.ok(&format!("{line} --json")).stdout) {
            add_keys(&format!("json: {} ", line.rsplit_once(' ').unwrap().0), &object, &mut names);
        }
    }

    let reference = home.ok("trail checkprm --reference").stdout;
    let accepted = reference.split("\n## Refused").next().unwrap();
    for form in accepted.lines().filter_map(|line| line.strip_prefix("| `")?.split([' ', '`']).next()) {
        names.extend(form.split("\\|").map(|name| format!("parameter: {name}")));
    }
    names
}

/// Keys with capitals are the user's own: tables and columns.
fn add_keys(prefix: &str, value: &Value, names: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| add_keys(prefix, item, names)),
        Value::Object(object) => {
            for (key, value) in
                object.iter().filter(|(key, _)| key.chars().all(|c| c.is_ascii_lowercase() || c == '_'))
            {
                names.insert(format!("{prefix}{key}"));
                add_keys(&format!("{prefix}{key}."), value, names);
            }
        }
        _ => {}
    }
}

/// `REDOTRAIL_WRITE_SAMPLE` adds the names that are new. None is ever taken out.
#[test]
fn no_command_flag_parameter_or_json_key_of_a_release_is_gone() {
    let (path, present) = (repository().join("tests/data/formats/interface.txt"), interface());
    let released: BTreeSet<_> = fs::read_to_string(&path).unwrap().lines().map(str::to_owned).collect();
    let gone: Vec<_> = released.difference(&present).collect();
    assert!(gone.is_empty(), "scripts may depend on {gone:#?}");
    if std::env::var_os("REDOTRAIL_WRITE_SAMPLE").is_some() {
        return fs::write(path, present.iter().map(|name| format!("{name}\n")).collect::<String>()).unwrap();
    }
    assert!(released.len() > 300, "{} is cut short", path.display());
}
