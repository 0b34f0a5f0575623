//! The status page. It is whole without its script, which only keeps it fresh.

use std::time::Duration;

use groups::text::{clock, local_time, size};
use groups::{Period, State, Status};
use trail::model::{Op, UtcTime};

use super::markup::{compact, css_class, escaped, readable};
use super::pipeline;
use super::plot::Plot;
use crate::manager::survey::{GroupState, Survey};

const LISTED_TABLES: usize = 20;
const LAG: Plot = Plot {
    title: "Lag",
    class: "lag",
    value: |sample| sample.lag_seconds,
    label: |seconds| {
        if seconds < 60.0 { format!("{seconds:.1} s") } else { clock(Duration::from_secs(seconds as u64)) }
    },
};
const CHANGES: Plot = Plot {
    title: "Changes a second",
    class: "rate",
    value: |sample| sample.operations_per_second,
    label: compact,
};
const BYTES: Plot = Plot {
    title: "Shipped a second",
    class: "rate",
    value: |sample| sample.bytes_per_second,
    label: |bytes| size(bytes as u64),
};

pub fn render(survey: &Survey) -> String {
    let (host, problems) = (escaped(params::host_name()), survey.problems());
    let waiting: Vec<_> = survey
        .groups
        .iter()
        .filter(|seen| css_class(seen) == "warn")
        .map(|seen| seen.group.name.as_str())
        .collect();
    let (css_class, verdict) = match (&problems[..], &waiting[..]) {
        ([], []) => ("good", "Healthy".to_owned()),
        ([], _) => ("warn", escaped(format!("Waiting: {}", waiting.join(", ")))),
        _ => ("bad", escaped(problems.join("; "))),
    };
    let mut groups: String = survey.groups.iter().map(|seen| card(seen, survey)).collect();
    if groups.is_empty() {
        groups = "<section><p>This home has no extract or replicat yet. Add one in <code>trail shell</code>.</p></section>".into();
    }
    format!(
        r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>Redotrail on {host}</title><link rel="icon" href="data:,"><link rel="stylesheet" href="page.css">
<script src="page.js" defer></script></head><body>
<p id="offline" class="bad" role="alert" hidden>The server does not answer. What you see is out of date.</p>
<main><header><h1>Redotrail <span>on {host}</span></h1><p class="badge {css_class}">{verdict}</p></header>
{}{groups}
<footer>As of {} · <a href="status.json">JSON</a> · <a href="metrics">metrics</a> · <a href="health">health</a></footer>
</main></body></html>
"#,
        pipeline::render(survey),
        local_time(survey.time)
    )
}

fn card(seen: &GroupState, survey: &Survey) -> String {
    let status = seen.observed.status.clone().unwrap_or_default();
    let (name, program, state, css_class) =
        (escaped(&seen.group.name), seen.group.program.command(), seen.observed.state(), css_class(seen));
    let reason = escaped(
        [
            seen.problem.clone().filter(|_| state != State::Abended).or_else(|| Some(seen.observed.reason())),
            seen.plan.clone(),
        ]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join("\n"),
    );
    let is_mirror = status.statistics.tables().next().is_none() && status.shipped_bytes > 0;
    let plots = [LAG, if is_mirror { BYTES } else { CHANGES }]
        .map(|plot| plot.render(&seen.history, survey.taken))
        .concat();
    format!(
        r#"<section class="card" id="group-{name}"><div><h2>{name} <span>{program}</span> <span class="badge {css_class}">{state}</span></h2>
<p class="reason {css_class}">{reason}</p><dl>{}</dl>{}</div>{plots}</section>
"#,
        facts(seen, &status),
        tables(&name, &status)
    )
}

fn facts(seen: &GroupState, status: &Status) -> String {
    let (total, count) = (status.statistics.total(), |count: u64| (count > 0).then(|| count.to_string()));
    let bytes = |bytes: u64| (bytes > 0).then(|| size(bytes));
    let listed = |items: &[String]| (!items.is_empty()).then(|| readable(&items.join("; ")));
    let facts = [
        (
            "End-to-end lag",
            seen.observed.status.as_ref().map(|status| status.end_to_end_text(UtcTime::now())),
        ),
        ("Targets", listed(&status.targets).filter(|_| seen.group.program == groups::Program::Replicat)),
        ("Standbys", listed(&seen.observed.standbys)),
        ("Snapshot", status.details.get("Snapshot").filter(|_| status.state.is_alive()).cloned()),
        ("Not selected", status.statistics.unselected_listing(5)),
        ("Selected nothing", status.details.get("Selected Nothing").cloned()),
        ("Position", status.checkpoint.position.map(|at| format!("{}:{}", at.seqno, at.rba))),
        ("SCN", status.checkpoint.scn.map(|scn| scn.to_string())),
        ("Changes", count(total.operations())),
        ("Shipped", bytes(status.shipped_bytes)),
        ("Open transactions", count(status.open.count)),
        ("Spilled", bytes(status.open.spilled_bytes)),
        ("Retries", count(status.retries)),
        ("Discards", count(total.discards())),
        ("Restarts", count(seen.restarts)),
    ];
    facts
        .into_iter()
        .filter_map(|(label, fact)| Some(format!("<div><dt>{label}</dt><dd>{}</dd></div>", escaped(fact?))))
        .collect()
}

fn tables(name: &str, status: &Status) -> String {
    let mut tables: Vec<_> =
        status.statistics.tables().map(|table| (table, table.during(Period::Total))).collect();
    tables.sort_by_key(|(_, counts)| std::cmp::Reverse(counts.operations()));
    let summary = match tables.len() {
        0 => return String::new(),
        1..=LISTED_TABLES => "By table".to_owned(),
        all => format!("The busiest {LISTED_TABLES} of {all} tables"),
    };
    let heads = Op::ALL.map(|op| format!("<th>{op}</th>")).concat();
    let rows = tables.iter().take(LISTED_TABLES).map(|(table, counts)| {
        let cells = Op::ALL.map(|op| format!("<td>{}</td>", counts.of(op))).concat();
        let target = if table.target == table.source {
            String::new()
        } else {
            format!(" → {}", escaped(&table.target))
        };
        format!("<tr><td>{}{target}</td>{cells}</tr>", escaped(&table.source))
    });
    format!(
        r#"<details id="tables-{name}"><summary>{summary}</summary><table><tr><th>table</th>{heads}</tr>{}</table></details>"#,
        rows.collect::<String>()
    )
}
