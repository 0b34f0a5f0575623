//! Parameters that choose tables and operations.

use std::sync::Arc;

use super::{EXTRACT, GLOBALS, GROUPS, Parameter, REPLICAT, honoured, no_effect, refused};
use crate::expression::Parser;
use crate::selection::{DdlFilter, Index, Part, Rule, Switch, Switches};
use crate::syntax::{Args, Parsed};
use crate::{Params, Pattern, Place, Program, Selection, Verdict};

/// What the lines so far have put in force, and the rules that they gave.
#[derive(Default)]
pub(crate) struct Draft {
    /// The index of the trail that was named last.
    pub output: Option<usize>,
    pub row_cache: Option<u64>,
    catalog: Option<Part>,
    switches: Switches,
    /// What was put in force after the last rule, which GoldenGate applies to the whole file.
    trailing: Switches,
    /// The indexes of the findings of the other switches after the last rule.
    idle: Vec<usize>,
    double_quotes_are_text: bool,
    spares_named_tables: bool,
    rules: Vec<(Option<usize>, Rule)>,
    rule_index: Index,
    exclusions: Vec<(Option<usize>, Pattern)>,
}

impl Draft {
    pub fn first_rule_without_output(&self) -> Option<Place> {
        self.rules.iter().find(|(output, _)| output.is_none()).map(|(_, rule)| rule.place.clone())
    }
}

pub(super) const PARAMETERS: &[Parameter] = &[
    honoured("TABLE name [, clause]...;", EXTRACT, "captures tables", rule),
    honoured("MAP name, TARGET name [, clause]...;", REPLICAT, "delivers tables", rule),
    honoured("TABLEEXCLUDE name", EXTRACT, "leaves tables out of the trail above it, or of all", exclude),
    honoured("MAPEXCLUDE name", REPLICAT, "leaves tables out of every `MAP`", exclude),
    honoured(
        "SCHEMAEXCLUDE [container.]owner",
        GROUPS,
        "leaves out all tables of these owners",
        |args, params| {
            let draft = &mut params.draft;
            draft.exclusions.push((draft.output, Pattern::parse_owner(args, draft.catalog.as_ref())?));
            Ok(())
        },
    ),
    honoured(
        "EXCLUDEWILDCARDOBJECTSONLY",
        GROUPS,
        "exclusions spare a table that a statement names with no wildcard",
        |_, params| {
            params.draft.spares_named_tables = true;
            Ok(())
        },
    ),
    honoured(
        "SOURCECATALOG container",
        GROUPS,
        "the container of the two-part names below it",
        |args, params| {
            params.draft.catalog = Some(Part::parse(args)?);
            Ok(())
        },
    ),
    honoured(
        "GETINSERTS|IGNOREINSERTS",
        GROUPS,
        "whether inserts and snapshot rows pass; they do by default",
        |a, p| switch(a, p, Switch::Inserts),
    ),
    honoured("GETUPDATES|IGNOREUPDATES", GROUPS, "whether updates pass; they do by default", |a, p| {
        switch(a, p, Switch::Updates)
    }),
    honoured("GETDELETES|IGNOREDELETES", GROUPS, "whether deletes pass; they do by default", |a, p| {
        switch(a, p, Switch::Deletes)
    }),
    honoured(
        "GETTRUNCATES|IGNORETRUNCATES",
        GROUPS,
        "whether truncates pass; they do by default, unless deletes are turned into other operations (but see [Iceberg](iceberg.md#change-logs))",
        |a, p| switch(a, p, Switch::Truncates),
    ),
    honoured(
        "UNLOGGEDROWS ABEND|KEEP|RELOAD",
        GROUPS,
        "when DDL changes rows with no redo, each target stops by default; with KEEP it goes on with the rows that it has, and with RELOAD an extract with a database loads the table again",
        |args, params| {
            let choice = args.one_of(&["ABEND", "KEEP", "RELOAD"])?;
            if choice == "RELOAD" {
                if params.program != Program::Extract {
                    return Err(args.wrong("only an extract can load a table; write it in that one's file"));
                }
                params.source.reloads_unlogged_rows = true;
                return Ok(());
            }
            params.draft.switches.set(Switch::KeepRows, choice == "KEEP");
            params.draft.idle.push(params.findings.0.len());
            Ok(())
        },
    ),
    honoured(
        "GETUPDATEBEFORES|IGNOREUPDATEBEFORES",
        GROUPS,
        "whether an update's before image holds more than the key; it does by default",
        |a, p| switch(a, p, Switch::UpdateBefores),
    ),
    honoured(
        "GETFILTERMOVES|IGNOREFILTERMOVES",
        GROUPS,
        "whether an update that takes a row out of a filter becomes a delete, and one that brings it in an insert; it does by default",
        |a, p| switch(a, p, Switch::FilterMoves),
    ),
    honoured(
        "COMPRESSUPDATES|NOCOMPRESSUPDATES",
        EXTRACT,
        "whether an update keeps only its key and changed columns; by default it keeps all that was logged",
        |a, p| switch(a, p, Switch::CompressUpdates),
    ),
    honoured(
        "COMPRESSDELETES|NOCOMPRESSDELETES",
        EXTRACT,
        "whether a delete keeps only its key; by default it keeps all that was logged",
        |a, p| switch(a, p, Switch::CompressDeletes),
    ),
    honoured(
        "INSERTALLRECORDS|NOINSERTALLRECORDS",
        GROUPS,
        "turns updates and deletes into inserts; after `GETUPDATEBEFORES` an update gives two, the old row first",
        |a, p| switch(a, p, Switch::InsertAll),
    ),
    honoured(
        "INSERTUPDATES|NOINSERTUPDATES",
        GROUPS,
        "turns an update into an insert of the new row",
        |a, p| switch(a, p, Switch::InsertUpdates),
    ),
    honoured(
        "INSERTDELETES|NOINSERTDELETES",
        GROUPS,
        "turns a delete into an insert of the old row",
        |a, p| switch(a, p, Switch::InsertDeletes),
    ),
    honoured("UPDATEINSERTS|NOUPDATEINSERTS", GROUPS, "turns an insert into an update", |a, p| {
        switch(a, p, Switch::UpdateInserts)
    }),
    honoured(
        "UPDATEDELETES|NOUPDATEDELETES",
        GROUPS,
        "turns a delete into an update, to mark rows as deleted with `COLMAP`",
        |a, p| switch(a, p, Switch::UpdateDeletes),
    ),
    honoured(
        "TRIMSPACES|NOTRIMSPACES",
        GROUPS,
        "whether CHAR columns lose their trailing blanks; by default they keep them",
        |a, p| switch(a, p, Switch::TrimChars),
    ),
    honoured("TRIMVARSPACES|NOTRIMVARSPACES", GROUPS, "the same for VARCHAR2 columns", |a, p| {
        switch(a, p, Switch::TrimVarchars)
    }),
    honoured(
        "ALLOWDUPTARGETMAP|NOALLOWDUPTARGETMAP",
        GROUPS,
        "whether a row that one statement took to a target also goes there through the statements below; by default it does not",
        |a, p| switch(a, p, Switch::DuplicateTargets),
    ),
    honoured(
        "UNSHAREDTARGETS|NOUNSHAREDTARGETS",
        GROUPS,
        "says that no two tables have one target, though wildcards would allow it; their truncates and DDL are then followed",
        |a, p| switch(a, p, Switch::UnsharedTargets),
    ),
    honoured(
        "HANDLECOLLISIONS|NOHANDLECOLLISIONS",
        REPLICAT,
        "whether a mirror overwrites a duplicate row and sets aside a change to a missing one; other handlers have no collisions",
        |a, p| switch(a, p, Switch::HandleCollisions),
    ),
    honoured(
        "DDL [INCLUDE|EXCLUDE [MAPPED|ALL] [OBJNAME name] [OBJTYPE TABLE] [OPTYPE verb] [INSTR 'text'] [INSTRWORDS 'words']]...",
        GROUPS,
        "which DDL on the selected tables passes as a record; all by default. A new definition always passes with the rows that have it",
        |args, params| {
            let draft = &mut params.draft;
            draft.switches.ddl = Some(DdlFilter::parse(args, draft.catalog.as_ref())?);
            draft.trailing.ddl.clone_from(&draft.switches.ddl);
            Ok(())
        },
    ),
    honoured(
        "TRANLOGOPTIONS EXCLUDEUSER user",
        EXTRACT,
        "leaves out the transactions of this user; options that tune GoldenGate's redo reader have no effect",
        redo_options,
    ),
    honoured(
        "REPERROR (DEFAULT|DEFAULT2|1|1403, ABEND|DISCARD|IGNORE|EXCEPTION)",
        GROUPS,
        "whether a record that cannot be mapped or delivered stops the group, as by default, or goes to the discard file or an [exceptions table](parameter-files.md#refused-records)",
        |args, params| match params
            .draft
            .switches
            .responses
            .read(args, params.program == Program::Replicat)?
        {
            Some(reason) => args.no_effect(reason),
            None => {
                params.draft.idle.push(params.findings.0.len());
                Ok(())
            }
        },
    ),
    honoured(
        "USEANSISQLQUOTES|NOUSEANSISQLQUOTES",
        GLOBALS,
        "with `NO`, double quotes in expressions enclose text, as in GoldenGate 11",
        |args, params| {
            params.draft.double_quotes_are_text = args.name().starts_with("NO");
            Ok(())
        },
    ),
    no_effect("GETUPDATEAFTERS", GROUPS, "an update always has its after image"),
    refused(
        "IGNOREUPDATEAFTERS",
        GROUPS,
        "an update always has its after image; read the old row from its before image",
    ),
    refused(
        "SEQUENCE",
        EXTRACT,
        "sequences are not captured; remove the line, and set a target's sequences at cutover",
    ),
    refused(
        "COLMATCH",
        GROUPS,
        "columns are not matched across all tables; use COLMAP in each statement, or a macro",
    ),
    refused("CATALOGEXCLUDE", GROUPS, "write TABLEEXCLUDE or MAPEXCLUDE container.*.*"),
];

fn rule(args: &mut Args, params: &mut Params) -> Parsed {
    let draft = &mut params.draft;
    (draft.trailing, draft.idle) = Default::default();
    let source = Pattern::parse(args, draft.catalog.as_ref())?;
    let mut rule = Rule::new(args.place(), source, draft.switches.clone());
    rule.parse_clauses(Parser::new(args, &params.environment, draft.double_quotes_are_text))?;
    let shadows =
        |(output, earlier): &&(Option<usize>, Rule)| *output == draft.output && earlier.shadows(&rule);
    if let Some((_, earlier)) =
        draft.rule_index.alike(&rule.source).iter().map(|at| &draft.rules[*at]).find(shadows)
    {
        let line = earlier.place.line;
        args.note(format!("line {line} already takes each record to this target, so as in GoldenGate this statement gets none without ALLOWDUPTARGETMAP"));
    }
    draft.rule_index.push(&rule.source);
    draft.rules.push((draft.output, rule));
    Ok(())
}

fn exclude(args: &mut Args, params: &mut Params) -> Parsed {
    let draft = &mut params.draft;
    draft.exclusions.push((draft.output, Pattern::parse(args, draft.catalog.as_ref())?));
    if args.keyword("NORENAME") {
        args.option_has_no_effect("NORENAME", "a table is judged by the name that it has at each change");
    }
    Ok(())
}

fn switch(args: &mut Args, params: &mut Params, switch: Switch) -> Parsed {
    let is_off = args.name().starts_with("IGNORE") || args.name().starts_with("NO");
    params.draft.switches.set(switch, !is_off);
    params.draft.idle.push(params.findings.0.len());
    if args.keyword("FETCHMISSINGCOLUMNS") {
        return Err(
            args.refuse("a fetched value may be newer than its change; log the columns, or use FULLROWS")
        );
    }
    Ok(())
}

fn redo_options(args: &mut Args, params: &mut Params) -> Parsed {
    const TUNING: &str = "it tunes GoldenGate's own redo reader";
    let flags = [
        "DBLOGREADER",
        "COMPLETEARCHIVEDLOGONLY",
        "NOCOMPLETEARCHIVEDLOGONLY",
        "MINEFROMACTIVEDG",
        "CONVERTUCS2CLOBS",
        "USENATIVEOBJSUPPORT",
        "NOUSENATIVEOBJSUPPORT",
        "INCLUDEREGIONID",
        "PURGEORPHANEDTRANSACTIONS",
        "NOPURGEORPHANEDTRANSACTIONS",
        "ASYNCTRANSPROCESSING",
        "NOASYNCTRANSPROCESSING",
        "INTEGRATEDPARAMS",
    ];
    let with_value = [
        "BUFSIZE",
        "RAWDEVICEOFFSET",
        "DBLOGREADERBUFSIZE",
        "ASMBUFSIZE",
        "LOGRETENTION",
        "PERFORMANCEPROFILE",
        "TRANSCLEANUPFREQUENCY",
        "CHECKPOINTRETENTIONTIME",
    ];
    let to_the_end = ["ALTLOGDEST", "ALTARCHIVEDLOGFORMAT", "PATHMAP", "ASMUSER"];
    let unsupported = [
        "EXCLUDEUSERID",
        "EXCLUDETAG",
        "EXCLUDETRANS",
        "INCLUDETAG",
        "FILTERTABLE",
        "MININGUSER",
        "MININGUSERALIAS",
    ];
    let mut is_honoured = false;
    loop {
        if args.keyword("EXCLUDEUSER") {
            exclude_user(args, params)?;
            is_honoured = true;
        } else if super::source::redo_option(args, params)? {
            is_honoured = true;
        } else if let Some(option) = args.any_keyword(&flags) {
            args.skip_group()?;
            args.option_has_no_effect(option, TUNING);
        } else if let Some(option) = args.any_keyword(&with_value) {
            args.value("a value")?;
            args.option_has_no_effect(option, TUNING);
        } else if let Some(option) = args.any_keyword(&to_the_end) {
            while !args.is_done() && !args.peek_word().to_uppercase().starts_with("EXCLUDE") {
                args.value("a value")?;
            }
            args.option_has_no_effect(option, "the database says where its logs lie");
        } else {
            let option = args.one_of(&unsupported)?;
            args.holds_secret();
            return Err(args.refuse(match option.starts_with("MINING") {
                true => "the redo is mined in the source itself; remove the option".to_owned(),
                false => {
                    format!("{option}: transactions are left out only by their user's name; use EXCLUDEUSER")
                }
            }));
        }
        if args.is_done() {
            return if is_honoured { Ok(()) } else { args.no_effect(TUNING) };
        }
    }
}

fn exclude_user(args: &mut Args, params: &mut Params) -> Parsed {
    let draft = &mut params.draft;
    let mut user = Part::parse(args)?;
    if args.symbol(".") {
        args.note("the user is left out in every container");
        user = Part::parse(args)?;
    }
    draft.switches.excluded_users.push(user.clone());
    draft.trailing.excluded_users.push(user);
    Ok(())
}

/// Gives a verdict on the switches that no statement follows.
pub(super) fn finish(params: &mut Params) {
    for index in std::mem::take(&mut params.draft.idle) {
        let finding = &mut params.findings.0[index];
        if finding.verdict == Verdict::Honoured && !params.draft.rules.is_empty() {
            finding.verdict = Verdict::NoEffect;
            finding.reason =
                "it is in force from its line on, and no TABLE or MAP follows; move it up".into();
        }
    }
}

/// The selection of the trail with this index. What stands above every trail applies to each.
pub(super) fn settle(params: &Params, output: usize) -> Selection {
    fn of<T: Clone>(items: &[(Option<usize>, T)], output: usize) -> impl Iterator<Item = T> {
        items.iter().filter(move |(own, _)| own.is_none_or(|own| own == output)).map(|item| item.1.clone())
    }
    let draft = &params.draft;
    let with_trailing = |mut rule: Rule| {
        rule.switches.ddl = rule.switches.ddl.or_else(|| draft.trailing.ddl.clone());
        rule.switches.excluded_users.extend_from_slice(&draft.trailing.excluded_users);
        Arc::new(rule)
    };
    let with_own_exception = |mut rule: Rule| {
        let exception = rule.exception.take().map(|inner| *inner);
        [rule].into_iter().chain(exception)
    };
    let (exceptions, rules): (Vec<_>, Vec<_>) = of(&draft.rules, output)
        .flat_map(with_own_exception)
        .map(with_trailing)
        .partition(|rule| rule.is_exception);
    let selection = |rules: Vec<_>| Selection {
        spares_named_tables: draft.spares_named_tables,
        is_one_trail: params.program == Program::Extract,
        keys: params.key_file(),
        row_cache: draft.row_cache,
        ..Selection::new(rules.into(), of(&draft.exclusions, output).collect())
    };
    Selection {
        exceptions: (!exceptions.is_empty()).then(|| Arc::new(selection(exceptions))),
        ..selection(rules)
    }
}
