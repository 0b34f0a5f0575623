//! The examples in `--help`. Each shows under the command that it runs.

use clap::Command;

/// What each does, and its command line.
const EXAMPLES: &[(&str, &str)] = &[
    (
        "Exported rows into a trail",
        "extract mine 'dirlog/*.jsonl' --tables dirdef/tables.sql --trail dirdat/or",
    ),
    (
        "Archived redo logs, as they arrive",
        "extract mine /u02/arch --tables dirdef/redo.json --trail dirdat/or --follow",
    ),
    ("Capture as the file says, until stopped", "extract paramfile dirprm/extora.prm"),
    ("As GoldenGate starts it", "extract paramfile dirprm/ggext.prm reportfile dirrpt/ggext.rpt"),
    ("Capture from this moment on", "extract add ggext --begin now"),
    ("A pump", "extract add pmp --source-trail dirdat/or"),
    ("Go on after an SCN", "extract alter ggext --after-scn 52999102"),
    ("Run with dirprm/ggext.prm", "extract run ggext"),
    ("See from which SCN archived logs are still needed", "extract info ggext --showch"),
    ("What a log holds", "extract inspect /u02/arch/1_42.arc --tables dirdef/redo.json"),
    (
        "Once, where the database can be reached",
        "extract dictionary dirprm/ggext.prm --output dirdef/redo.json",
    ),
    ("See what the database lacks", "extract doctor dirprm/extora.prm"),
    ("Mend it as a DBA", "extract doctor dirprm/extora.prm --apply --admin-alias dba"),
    ("Load one table again", "extract reload ggext APP.ORDERS"),
    ("One of several, which take over from each other", "extract run ggext --standby --status-page 9810"),
    ("Forget a group", "extract delete ggext"),
    ("See it work, with no server", "trail demo"),
    ("And with your broker", "trail demo --kafka localhost:9092"),
    ("From a database to Kafka", "trail init kafka /var/lib/redotrail"),
    ("A home to try things in, with made-up rows", "trail init sqlite playground --sample"),
    ("The first changes", "trail dump dirdat/or --limit 10"),
    ("One table's deletes, as JSON", "trail dump dirdat/or --table APP.ORDERS --op delete --json"),
    ("Check every file", "trail verify dirdat/or"),
    ("See which transactions it would give up", "trail skip-damage dirdat/or --dry-run"),
    ("Check a GoldenGate home", "trail checkprm /u01/ogg"),
    ("See what each MAP matches", "trail checkprm dirprm/rkafka.prm --trail dirdat/or"),
    ("The key that ENCRYPTTRAIL uses", "trail keygen trail"),
    ("Keep a copy on another host", "trail ship dirdat/or --to target.example.com:7809 --compress"),
    ("On all addresses, after `trail credentials`", "trail receive --listen 0.0.0.0:7809 --dir dirdat"),
    ("A shared secret", "trail credentials"),
    ("Certificates", "trail credentials --receiver target.example.com --sender east"),
    ("See who holds the oldest file", "trail purge dirdat/or --dry-run"),
    ("Keep three days", "trail purge dirdat/or --keep-for 3d"),
    ("Every group's state", "trail shell -c 'info all'"),
    ("Rewind a replicat", "trail shell -c 'stop rkafka' -c 'alter rkafka, extseqno 43' -c 'start rkafka'"),
    ("Serve a home", "trail manager --home /var/lib/redotrail"),
    ("For a file that bash reads at its start", "trail completions bash"),
    ("For this user", "trail manpages ~/.local/share/man/man1"),
    ("Start at the oldest file", "replicat add rkafka --trail dirdat/or"),
    ("Start after an initial load", "replicat add rkafka --trail dirdat/or --after-scn 52999102"),
    ("Deliver with dirprm/rkafka.prm, until stopped", "replicat run rkafka"),
    ("Deliver what is there, and end", "replicat run rfiles --until-end"),
    (
        "An initial load, as GoldenGate starts it",
        "replicat paramfile dirprm/irkafka.prm reportfile dirrpt/irkafka.rpt",
    ),
    ("Rewind to a file", "replicat alter rkafka --extseqno 43"),
    ("Take that back", "replicat alter rkafka --undo"),
    ("See where it is, and why it waits", "replicat info rkafka"),
    ("Forget a group", "replicat delete rkafka"),
    ("List the rows that differ", "replicat compare rsqlite"),
    ("A new subscriber", "replicat subscription create rchanges payroll"),
    (
        "Give it a view of a table",
        "replicat subscription subscribe rchanges payroll HR.EMPLOYEES --columns SALARY",
    ),
    ("Once it has all its tables", "replicat subscription activate rchanges payroll"),
    ("Before a job reads its views", "replicat subscription extend-window rchanges payroll"),
    ("After it has read them", "replicat subscription purge-window rchanges payroll"),
    ("When the job is retired", "replicat subscription drop rchanges payroll"),
    ("Each subscriber and its window", "replicat subscription list rchanges"),
];

/// A command with subcommands shows the first example of each of these.
const FIRST_STEPS: &[&str] = &[
    "extract mine",
    "extract doctor",
    "extract paramfile",
    "trail demo",
    "trail init",
    "trail dump",
    "trail shell",
    "replicat add",
    "replicat run",
    "replicat info",
    "replicat subscription create",
    "replicat subscription subscribe",
    "replicat subscription activate",
];

pub fn add_to(program: Command) -> Command {
    let name = program.get_name().to_owned();
    add_below(program, &name)
}

/// `path` is the words that lead to the command.
fn add_below(command: Command, path: &str) -> Command {
    let examples: Vec<_> = if command.has_subcommands() {
        let is_child = |step: &&&str| step.rsplit_once(' ').is_some_and(|(parent, _)| parent == path);
        FIRST_STEPS.iter().filter(is_child).filter_map(|step| examples_of(step).next()).collect()
    } else {
        examples_of(path).collect()
    };
    let text: Vec<_> = examples.iter().map(|(purpose, line)| format!("  # {purpose}\n  {line}")).collect();
    command.after_help(format!("Examples:\n{}", text.join("\n\n"))).mut_subcommands(|child| {
        let path = format!("{path} {}", child.get_name());
        add_below(child, &path)
    })
}

fn examples_of(path: &str) -> impl Iterator<Item = &'static (&'static str, &'static str)> {
    let ends_a_word = |rest: &str| rest.is_empty() || rest.starts_with(' ');
    EXAMPLES.iter().filter(move |(_, line)| line.strip_prefix(path).is_some_and(ends_a_word))
}
