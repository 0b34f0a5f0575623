//! The table of commands. It drives their dispatch, `help` and completion.

use trail::Result;

use super::words::{Words, expand};
use super::{Shell, control, database, define, files, info, stats};

pub struct Command {
    pub verb: &'static str,
    /// Each form, with what it does.
    pub forms: &'static [(&'static str, &'static str)],
    run: fn(&mut Shell<'_>, &mut Words) -> Result<()>,
}

pub const COMMANDS: &[Command] = &[
    Command {
        verb: "INFO",
        forms: &[
            ("INFO ALL [TASKS|ALLPROCESSES]", "one line for each group"),
            (
                "INFO [EXTRACT|REPLICAT|ER] groups [DETAIL|SHOWCH]",
                "state and position, and why a group is idle or abended",
            ),
            ("INFO HEARTBEATTABLE", "each group's end-to-end lag"),
            ("INFO MANAGER", "whether the manager runs, and where it listens"),
            ("INFO EXTTRAIL|RMTTRAIL trails", "how far trails have been written or shipped"),
            ("INFO TRANDATA table|SCHEMATRANDATA schema", "what the database logs"),
            ("INFO CREDENTIALSTORE", "the aliases"),
        ],
        run: info::info,
    },
    Command { verb: "STATUS", forms: &[("STATUS groups|MANAGER", "the state alone")], run: info::status },
    Command {
        verb: "LAG",
        forms: &[("LAG groups", "how old the last record was when it was processed, and the end-to-end lag")],
        run: info::lag,
    },
    Command {
        verb: "STATS",
        forms: &[(
            "STATS groups [TOTAL|DAILY|HOURLY|LATEST] [RESET] [TABLE t|TOTALSONLY t] [REPORTRATE HR|MIN|SEC]",
            "counts by table and operation",
        )],
        run: stats::stats,
    },
    Command {
        verb: "START",
        forms: &[
            (
                "START groups [ATCSN n|AFTERCSN n|SKIPTRANSACTION] [NOFILTERDUPTRANSACTIONS]",
                "waits until each runs, or says why it does not",
            ),
            ("START MANAGER", "starts `trail manager` in the background"),
        ],
        run: control::start,
    },
    Command {
        verb: "STOP",
        forms: &[("STOP groups|MANAGER", "waits until each has checkpointed and ended")],
        run: control::stop,
    },
    Command {
        verb: "KILL",
        forms: &[("KILL groups", "ends each at once; nothing is lost")],
        run: control::kill,
    },
    Command {
        verb: "RELOAD",
        forms: &[(
            "RELOAD [EXTRACT] name, table",
            "puts a reset and a fresh snapshot of the table into its trails",
        )],
        run: control::reload,
    },
    Command {
        verb: "SEND",
        forms: &[
            (
                "SEND groups STATUS|GETLAG|STATS|REPORT|SHOWTRANS|ROLLOVER|STOP|FORCESTOP",
                "asks a running group",
            ),
            (
                "SEND groups HANDLECOLLISIONS|NOHANDLECOLLISIONS [tables]",
                "overrides the parameter until the replicat stops",
            ),
        ],
        run: control::send,
    },
    Command {
        verb: "ADD",
        forms: &[
            (
                "ADD EXTRACT group [INTEGRATED] TRANLOG BEGIN NOW|time|SCN n",
                "an extract of a database, or of files",
            ),
            ("ADD EXTRACT group EXTTRAILSOURCE trail [BEGIN NOW|time|EXTSEQNO n EXTRBA n]", "a pump"),
            ("ADD EXTRACT group SOURCEISTABLE", "an initial load"),
            (
                "ADD EXTTRAIL|RMTTRAIL trail EXTRACT group [MEGABYTES n] [SEQNO n]",
                "the size of a trail's files, and the first one's number",
            ),
            (
                "ADD REPLICAT group EXTTRAIL trail|EXTFILE file [BEGIN NOW|time|EXTSEQNO n EXTRBA n]",
                "a replicat",
            ),
            ("ADD REPLICAT group SPECIALRUN", "a replicat that runs once"),
            ("ADD TRANDATA table [ALLCOLS|COLS (columns)]", "switches on supplemental logging"),
            ("ADD SCHEMATRANDATA schema [ALLCOLS]", "the same for each table that it has now"),
            ("ADD HEARTBEATTABLE", "does nothing, as heartbeats are records of the trail"),
            ("ADD CREDENTIALSTORE", "makes an empty one"),
        ],
        run: define::add,
    },
    Command {
        verb: "ALTER",
        forms: &[
            (
                "ALTER group BEGIN NOW|time|EXTSEQNO n EXTRBA n|SCN n|POS p",
                "repositions, and says what that skips or repeats",
            ),
            ("ALTER group EXTTRAIL trail|EXTTRAILSOURCE trail", "reads another trail"),
            ("ALTER REPLICAT group ACCEPTGAP", "starts even if changes are missing before its start"),
            ("ALTER REPLICAT group TAKEOVER", "takes the targets of another site's group of this name"),
            ("ALTER group UNDO", "goes back to the position before the last ALTER"),
            ("ALTER group FORGETSHARES [FORCE]", "lets it start with other @RANGE shares"),
            ("ALTER EXTRACT group ETROLLOVER", "begins the next trail file"),
            (
                "ALTER CREDENTIALSTORE ADD|REPLACE|DELETE USER user@db [PASSWORD p] [ALIAS a] [DOMAIN d]",
                "keeps a login for USERIDALIAS",
            ),
        ],
        run: define::alter,
    },
    Command {
        verb: "DELETE",
        forms: &[
            ("DELETE groups [!]", "removes stopped groups; a wildcard needs the !"),
            ("DELETE EXTTRAIL|RMTTRAIL trail", "undoes its ADD; the files stay"),
        ],
        run: define::delete,
    },
    Command {
        verb: "DBLOGIN",
        forms: &[(
            "DBLOGIN USERID user@db [PASSWORD p]|USERIDALIAS a [DOMAIN d] [SYSDBA]",
            "logs in, for TRANDATA and REGISTER",
        )],
        run: database::login,
    },
    Command {
        verb: "REGISTER",
        forms: &[("REGISTER EXTRACT group DATABASE", "prints the present SCN; no registration is needed")],
        run: database::register,
    },
    Command {
        verb: "VIEW",
        forms: &[
            ("VIEW PARAMS|REPORT group|MANAGER", "prints the file"),
            ("VIEW GGSEVT", "prints ggserr.log"),
        ],
        run: files::view,
    },
    Command {
        verb: "EDIT",
        forms: &[("EDIT PARAMS group|MANAGER", "opens the file in $EDITOR, then checks it")],
        run: files::edit,
    },
    Command {
        verb: "CREATE",
        forms: &[("CREATE SUBDIRS", "makes dirprm, dirdat and the rest")],
        run: files::create,
    },
    Command {
        verb: "OBEY",
        forms: &[("OBEY file", "runs a file of commands")],
        run: |shell, words| shell.obey(words),
    },
    Command {
        verb: "SHELL",
        forms: &[("SHELL command", "runs a command of the operating system")],
        run: files::system,
    },
    Command { verb: "HISTORY", forms: &[("HISTORY [n]", "the last commands")], run: history },
    Command { verb: "VERSIONS", forms: &[("VERSIONS", "the release and its formats")], run: versions },
    Command { verb: "HELP", forms: &[("HELP [command]", "this list, or part of it")], run: help },
    Command { verb: "EXIT", forms: &[("EXIT", "leaves the shell; groups go on running")], run: exit },
];

fn find(words: &mut Words) -> Result<&'static Command> {
    let verbs: Vec<_> = COMMANDS.iter().map(|command| command.verb).collect();
    let Some(command) = words.peek().and_then(command_for) else {
        let typed = words.peek().unwrap_or_default().to_ascii_uppercase();
        let mut likely: Vec<_> = verbs.iter().copied().filter(|verb| verb.starts_with(&typed)).collect();
        likely.extend(params::nearest(&typed, verbs).filter(|_| likely.is_empty()));
        let guess =
            if likely.is_empty() { String::new() } else { format!("Did you mean {}? ", likely.join(" or ")) };
        return Err(words.expected("a command").hint(format!("{guess}HELP lists the commands.")));
    };
    words.value("a command").map(|_| command)
}

pub fn command_for(word: &str) -> Option<&'static Command> {
    let verb = match word.to_ascii_uppercase().as_str() {
        "QUIT" | "Q" => "EXIT",
        "H" => "HISTORY",
        "?" => "HELP",
        word => expand(word, &COMMANDS.iter().map(|command| command.verb).collect::<Vec<_>>())?,
    };
    COMMANDS.iter().find(|command| command.verb == verb)
}

pub fn run(shell: &mut Shell<'_>, words: &mut Words) -> Result<()> {
    let command = find(words)?;
    (command.run)(shell, words).map_err(|error| match (error.kind(), error.next_step()) {
        (trail::Kind::Usage, None) => error.hint(format!("HELP {} shows its forms.", command.verb)),
        _ => error,
    })
}

fn help(shell: &mut Shell<'_>, words: &mut Words) -> Result<()> {
    let commands = if words.peek().is_some() { std::slice::from_ref(find(words)?) } else { COMMANDS };
    let topic = words.peek().unwrap_or_default().to_ascii_uppercase();
    let mut forms: Vec<_> = commands.iter().flat_map(|command| command.forms).collect();
    if forms.iter().any(|(form, _)| form.contains(&topic)) {
        forms.retain(|(form, _)| form.contains(&topic));
    }
    let lines = forms.iter().map(|(form, meaning)| match form.len() {
        ..40 => format!("{form:40}{meaning}\n"),
        _ => format!("{form}\n{:40}{meaning}\n", ""),
    });
    shell.out.line(format!(
        "\n{}\nCase and commas do not matter, keywords may be cut short, and `groups` takes * and ?.",
        lines.collect::<String>()
    ))
}

fn history(shell: &mut Shell<'_>, words: &mut Words) -> Result<()> {
    let count = if words.peek().is_some() { words.number("a count")? as usize } else { 10 };
    words.end()?;
    let numbered = shell.history.iter().enumerate().skip(shell.history.len().saturating_sub(count));
    let lines: String = numbered.map(|(index, line)| format!("{:>5}: {line}\n", index + 1)).collect();
    shell.out.line(format!("\nGGSCI Command History\n\n{lines}"))
}

fn versions(shell: &mut Shell<'_>, words: &mut Words) -> Result<()> {
    words.end()?;
    shell.out.line(format!("trail {}", crate::version::in_full()))
}

fn exit(shell: &mut Shell<'_>, words: &mut Words) -> Result<()> {
    words.end().map(|()| shell.has_exited = true)
}
