//! The rest of GoldenGate's vocabulary: parameters that have no effect here, and those that are refused.

use super::{ALL, EXTRACT, GLOBALS, GROUPS, Parameter, REPLICAT, no_effect, refused, screened};
use crate::Params;
use crate::syntax::{Args, Parsed};

const OWN_DEFINITIONS: &str = "each trail file holds the definitions of its tables";

pub(super) const PARAMETERS: &[Parameter] = &[
    no_effect("BR", EXTRACT, "after a restart, open transactions are mined again from the redo"),
    no_effect("LOGALLSUPCOLS", EXTRACT, "the old values of all logged columns are always kept"),
    no_effect("UPDATERECORDFORMAT", EXTRACT, "an update is always one record with both images"),
    no_effect("GETAPPLOPS|GETREPLICATES", EXTRACT, "the changes of all sessions are captured"),
    no_effect("THREADOPTIONS|BUFFERSIZE|TRANSMEMORY|LOBMEMORY", GROUPS, "it tunes GoldenGate's own buffers"),
    screened("FETCHOPTIONS", EXTRACT, "no column is fetched from the source's present rows", |args, _| {
        if args.rest().to_uppercase().contains("FETCHPKUPDATECOLS") {
            return Err(args.refuse("FETCHPKUPDATECOLS: a fetched value may be newer than its change; log all columns, or use FULLROWS"));
        }
        Ok(())
    }),
    no_effect("TCPSOURCETIMER|NOTCPSOURCETIMER", EXTRACT, "commit times are in UTC, and are never adjusted"),
    no_effect("RECOVERYOPTIONS", EXTRACT, "a restart always goes on from the trail's last durable group"),
    no_effect(
        "DYNAMICRESOLUTION|NODYNAMICRESOLUTION|WILDCARDRESOLVE",
        GROUPS,
        "a name is resolved when its table is first met",
    ),
    no_effect(
        "EOFDELAY|EOFDELAYCSECS|FLUSHSECS|FLUSHCSECS|CHECKPOINTSECS",
        GROUPS,
        "what is ready is written and checkpointed at once",
    ),
    no_effect(
        "NUMFILES|ALLOCFILES|FUNCTIONSTACKSIZE|MAXSQLSTATEMENTS|MAXFETCHSTATEMENTS",
        ALL,
        "there is no such limit",
    ),
    no_effect("CACHEMGR", REPLICAT, "a replicat streams transactions and needs no cache"),
    no_effect(
        "REPORT|STATOPTIONS|WARNRATE|LIST|NOLIST|CMDTRACE|TRACE|TRACE2|SHOWSYNTAX|SYSLOG|GGSLOG",
        ALL,
        "it shapes GoldenGate's own reports; `info` and `stats` show the state",
    ),
    no_effect("MAXDISCARDRECS", GROUPS, "every discarded record is written; DISCARDFILE can bound the file"),
    no_effect("NODISCARDFILE", GROUPS, "a discarded record is always written down"),
    no_effect("DDLERROR", GROUPS, "DDL is carried as a record, and is never run"),
    screened(
        "DDLOPTIONS",
        GROUPS,
        "DDL on the selected tables is carried as a record, and is never run",
        ddl_options,
    ),
    no_effect("ASSUMETARGETDEFS|TARGETDEFS", GROUPS, OWN_DEFINITIONS),
    screened("SOURCEDEFS", GROUPS, OWN_DEFINITIONS, |args, _| {
        args.value("a file")?;
        if args.keyword("OVERRIDE") {
            return Err(args.refuse(format!("{OWN_DEFINITIONS}, and none can replace them; remove the line, and rename columns with COLMAP")));
        }
        Ok(())
    }),
    screened("SOURCECHARSET", GROUPS, "trails hold only valid UTF-8", |args, _| {
        match args.any_keyword(&["OVERRIDE", "PASSTHRU"]) {
            Some(option) => Err(args.refuse(format!(
                "{option} would read text as other characters, but trails hold only valid UTF-8; remove the line"
            ))),
            None => Ok(()),
        }
    }),
    no_effect(
        "CHARSET|REPLACEBADCHAR|CHARSETCONVERSION|NOCHARSETCONVERSION|SESSIONCHARSET",
        ALL,
        "trails hold only valid UTF-8, so nothing is converted",
    ),
    no_effect("REPLACEBADNUM", GROUPS, "trails hold only valid numbers"),
    no_effect("SOURCETIMEZONE", REPLICAT, "the trail records the source's zone"),
    no_effect(
        "BATCHSQL|DBOPTIONS|MAP_PARALLELISM|APPLY_PARALLELISM|MIN_APPLY_PARALLELISM|MAX_APPLY_PARALLELISM|SPLIT_TRANS_RECS|LOOK_AHEAD_TRANSACTIONS|CHUNK_SIZE|COMMIT_SERIALIZATION|USEDEDICATEDCOORDINATIONTHREAD|COORDSTATINTERVAL|COORDTIMER|RETRYDELAY|TRANSACTIONTIMEOUT|INSERTAPPEND|NOINSERTAPPEND|DYNSQL|NODYNSQL|BINARYCHARS|NOBINARYCHARS",
        REPLICAT,
        "it tunes GoldenGate's own SQL on a target database",
    ),
    no_effect("HANDLETPKUPDATE|NOHANDLETPKUPDATE", REPLICAT, "keys that shift are always handled"),
    no_effect("DBOPTIONS", EXTRACT, "it tunes GoldenGate's own sessions"),
    no_effect(
        "APPLYNOOPUPDATES|ALLOWNOOPUPDATES",
        REPLICAT,
        "every update is delivered, also one that changes nothing",
    ),
    no_effect(
        "OVERRIDEDUPS|NOOVERRIDEDUPS|INSERTMISSINGUPDATES|NOINSERTMISSINGUPDATES|RESTARTCOLLISIONS|NORESTARTCOLLISIONS",
        REPLICAT,
        "a mirror stops at a duplicate or missing row unless HANDLECOLLISIONS is in force, and other handlers have none",
    ),
    no_effect(
        "GGSCHEMA|CHECKPOINTTABLE|DDLTABLE|MARKERTABLE|HEARTBEATTABLE|ENABLE_HEARTBEAT_TABLE|DISABLE_HEARTBEAT_TABLE",
        GLOBALS,
        "none of GoldenGate's tables is needed in a database",
    ),
    no_effect(
        "ENABLEMONITORING|MGRSERVNAME|XAGENABLE|USEIPV4|USEIPV6|ALLOWOUTPUTDIR|CREDENTIALSTORELOCATION|WALLETLOCATION|MASTERKEYNAME|CRYPTOENGINE|NAMECCSID|TRAILBYTEORDER|TRAILCHARSET",
        GLOBALS,
        "it sets up a part of GoldenGate that is not here",
    ),
    refused(
        "SQLEXEC",
        GROUPS,
        "it needs a database to run SQL in; run it before the group starts, or in a trigger on the mirror's table",
    ),
    refused("CUSEREXIT", GROUPS, "it needs a user exit; deliver with a replicat and a handler"),
    refused(
        "NOLOGALLSUPCOLS",
        EXTRACT,
        "write IGNOREUPDATEBEFORES and COMPRESSDELETES, which keep only the key's old values",
    ),
    refused(
        "IGNOREAPPLOPS|IGNOREREPLICATES|TRACETABLE|NOTRACETABLE",
        GROUPS,
        "a replicat's changes bear no mark; leave its user out with TRANLOGOPTIONS EXCLUDEUSER",
    ),
    refused("INITIALLOADOPTIONS", EXTRACT, "write SNAPSHOT in the extract that follows the changes"),
    refused(
        "DDLSUBST",
        GROUPS,
        "DDL is carried as it was typed; give tables other names with MAP and TARGET",
    ),
    refused("DEFERAPPLYINTERVAL", REPLICAT, "delivery is not delayed; stop at a time with END"),
    refused(
        "FORMATASCII|FORMATSQL|FORMATXML|OUTPUTFORMAT|NOHEADERS",
        EXTRACT,
        "an extract writes only trails; the file handler of a replicat writes text, JSON and XML",
    ),
    refused(
        "CHARMAP|SPACESTONULL|USEDATEPREFIX|USETIMEPREFIX|USETIMESTAMPPREFIX|PRESERVETARGETTIMEZONE",
        GROUPS,
        "values are not rewritten across all tables; use COLMAP",
    ),
    refused("CHECKPARAMS", GROUPS, "run `trail checkprm` on the file"),
    refused(
        "GENLOADFILES|BULKLOAD",
        REPLICAT,
        "it needs a database's loader; remove it, since a mirror loads in bulk by itself",
    ),
];

fn ddl_options(args: &mut Args, _: &mut Params) -> Parsed {
    let harmless = [
        "REPORT",
        "NOREPORT",
        "CAPTUREGLOBALTEMPTABLE",
        "GETAPPLOPS",
        "GETREPLICATES",
        "UPDATEMETADATA",
        "MAPDERIVED",
        "NOMAPDERIVED",
        "NOCROSSRENAME",
        "NOTAG",
        "USEOWNERFORSESSION",
    ];
    let unsupported = [
        "ADDTRANDATA",
        "IGNOREAPPLOPS",
        "IGNOREREPLICATES",
        "MAPSESSIONSCHEMA",
        "MAPSCHEMAS",
        "REMOVECOMMENTS",
    ];
    while !args.is_done() {
        match args.any_keyword(&unsupported) {
            Some("ADDTRANDATA") => return Err(args.refuse("extract never alters the source; log all columns for the database, or see `extract doctor` for new tables")),
            Some(option) => return Err(args.refuse(format!("{option}: DDL is carried as it was typed, whoever ran it; remove the option, and choose statements with DDL INCLUDE"))),
            None => drop(args.one_of(&harmless)?),
        }
    }
    Ok(())
}
