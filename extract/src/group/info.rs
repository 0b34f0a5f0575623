//! `INFO EXTRACT`, in GGSCI's layout.

use std::path::PathBuf;

use groups::text::{labelled, local_time, plural, size};
use groups::{Detail, GroupName, Home, Observed, Program, Status};
use trail::model::Scn;
use trail::{Digits, Position, Result, TrailPath};

use super::{AddedTrail, Begin, Checkpoint, Input, load};
use crate::full_rows::{self, Totals};

const REDO_BLOCK_BYTES: u64 = 512;

pub fn info(home: &Home, name: &GroupName, detail: Detail) -> Result<String> {
    let (checkpoint, observed) = (load(home, name)?, groups::observe(home, Program::Extract, name)?);
    let never_started = Status::default();
    let status = observed.status.as_ref().unwrap_or(&never_started);
    let mut text = observed.info_heading(checkpoint.added);
    text += &labelled("Log Read Checkpoint", &read_checkpoint(home, &checkpoint, &observed)?);
    for (trail, totals, bytes) in row_stores(status)? {
        let (rows, misses) = (plural(totals.rows, "row"), totals.misses);
        let noun = if misses == 1 { "miss" } else { "misses" };
        text += &labelled("Row Store", &format!("{trail}: {rows}, {}, {misses} {noun}", size(bytes)));
    }
    text += &observed.info_footer();
    if detail == Detail::Checkpoints {
        let recovery = status.open.oldest.or(status.checkpoint.scn);
        text += "\nCurrent Checkpoint Detail:\n\n";
        text += &labelled("Startup Checkpoint", &checkpoint.begin.to_string());
        text.extend(recovery.map(|scn| labelled("Recovery Checkpoint", &scn_line(scn))));
        text.extend(status.checkpoint.scn.map(|scn| labelled("Current Checkpoint", &scn_line(scn))));
        text.extend(
            status
                .outputs
                .iter()
                .map(|(trail, end)| labelled("Write Checkpoint", &format!("{trail}, {end}"))),
        );
    }
    if detail == Detail::Detail {
        text += &format!(
            "\n  Target Extract Trails:\n\n  {:<48} {:>8} {:>12} {:>10}\n\n",
            "Trail Name", "Seqno", "RBA", "Max MB"
        );
        // A remote trail is published with its host in front.
        let is_it = |added: &AddedTrail, output: &str| {
            let path = home.path(&added.prefix).display().to_string();
            path == output
                || added.is_remote && output.ends_with(&format!("/{}", path.trim_start_matches('/')))
        };
        let mut trails = status.outputs.clone();
        for added in
            checkpoint.trails.iter().filter(|added| !status.outputs.keys().any(|output| is_it(added, output)))
        {
            trails.insert(home.path(&added.prefix).display().to_string(), Position::default());
        }
        for (trail, Position { seqno, rba }) in trails {
            let size =
                checkpoint.trails.iter().find(|added| is_it(added, &trail)).and_then(|added| added.roll_size);
            let megabytes = size.map_or("-".to_owned(), |size| (size >> 20).to_string());
            text += &format!("  {trail:<48} {:>8} {:>12} {megabytes:>10}\n", seqno.signed(), rba.0);
        }
        text.push('\n');
        for (label, path) in [
            ("Report file", home.report_file(name)),
            ("Parameter file", home.parameter_file(name)),
            ("Checkpoint file", home.checkpoint_file(Program::Extract, name)),
            ("Error log", home.event_log()),
        ] {
            text += &labelled(label, &path.display().to_string());
        }
    }
    Ok(text)
}

fn read_checkpoint(home: &Home, checkpoint: &Checkpoint, observed: &Observed) -> Result<String> {
    let reached = observed.status.as_ref().map(|status| status.checkpoint.clone()).unwrap_or_default();
    let begin_time =
        if let Begin::Now(time) | Begin::Time(time) = checkpoint.begin { Some(time) } else { None };
    let time = reached.commit_time.or(begin_time).map_or("First Record".to_owned(), local_time);
    if let Some(trail) = checkpoint.input.trail_in(home) {
        let files = trail.list(&*trail::disk::os())?;
        let oldest = files.first().map(|(seqno, _)| Position::start_of(*seqno));
        let position =
            reached.position.or(checkpoint.needed_from(home, &observed.name)?).or(oldest).unwrap_or_default();
        let file = files.into_iter().find(|(seqno, _)| *seqno == position.seqno).map(|(_, path)| path);
        let file = file.unwrap_or_else(|| trail.file(position.seqno, Digits::Six));
        return Ok(format!("File {}\n{time}  RBA {}", file.display(), position.rba));
    }
    if checkpoint.input == Input::Table {
        return Ok(format!("Table snapshot\n{time}"));
    }
    if observed.status.as_ref().is_some_and(|status| status.source.starts_with("PostgreSQL")) {
        let Scn(scn) = reached.scn.unwrap_or_default();
        return Ok(format!("PostgreSQL WAL\n{time}\nLSN {:X}/{:X} (SCN {scn})", scn >> 32, scn as u32));
    }
    let address = reached.address.unwrap_or_default();
    let rba = u64::from(address.block) * REDO_BLOCK_BYTES + u64::from(address.offset);
    let begin = if let Begin::Scn(scn) = checkpoint.begin { Some(scn) } else { None };
    Ok(format!(
        "Oracle Redo Logs\n{time}  Seqno {}, RBA {rba}\n{}",
        address.sequence,
        scn_line(reached.scn.or(begin).unwrap_or_default())
    ))
}

/// Each trail that has a store for `FULLROWS`, with the store's totals and size.
fn row_stores(status: &Status) -> Result<Vec<(&String, Totals, u64)>> {
    let observe = |trail| {
        Ok(full_rows::observe(&TrailPath::Series(PathBuf::from(trail)))?
            .map(|(totals, bytes)| (trail, totals, bytes)))
    };
    status.outputs.keys().filter_map(|trail| observe(trail).transpose()).collect()
}

fn scn_line(scn: Scn) -> String {
    format!("SCN {}.{} ({scn})", scn.0 >> 32, scn.0 as u32)
}

pub fn info_json(home: &Home, name: &GroupName) -> Result<serde_json::Value> {
    let checkpoint = load(home, name)?;
    let observed = groups::observe(home, Program::Extract, name)?;
    let mut object = observed.to_json();
    let stores = observed.status.as_ref().map_or(Ok(Vec::new()), row_stores)?.into_iter();
    object["row_stores"] = stores
        .map(|(trail, totals, bytes)| serde_json::json!({"trail": trail, "rows": totals.rows, "bytes": bytes, "misses": totals.misses}))
        .collect();
    object["added"] = checkpoint.added.to_string().into();
    object["begin"] = (checkpoint.begin != Begin::Resume).then(|| checkpoint.begin.to_string()).into();
    object["source_trail"] = checkpoint.input.trail().map(|trail| trail.to_string()).into();
    Ok(object)
}
