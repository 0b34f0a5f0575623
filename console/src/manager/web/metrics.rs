//! Prometheus metrics. They are made anew for each scrape, so a deleted group leaves none behind.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use groups::{Activity, Period, State};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use trail::Position;
use trail::model::{Op, UtcTime};

use crate::manager::survey::{GroupState, Survey};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;
type Pairs<'a> = [(&'static str, &'a str)];

struct Metrics {
    registry: Registry,
    gauges: BTreeMap<String, Family<Labels, Gauge<f64, AtomicU64>>>,
    counters: BTreeMap<String, Family<Labels, Counter>>,
}

pub fn render(survey: &Survey) -> String {
    let mut metrics = Metrics {
        registry: Registry::with_prefix("redotrail"),
        gauges: BTreeMap::new(),
        counters: BTreeMap::new(),
    };
    metrics.gauge("problems", "How many things fail the health check", &[], survey.problems().len() as f64);
    survey.groups.iter().for_each(|seen| metrics.group(seen));
    for inbound in &survey.inbound {
        let labels = [("trail", &*inbound.trail.to_string_lossy())];
        metrics.gauge(
            "receiver_connected",
            "Whether the trail's sender is connected",
            &labels,
            inbound.is_connected.into(),
        );
        metrics.counter("received_bytes", "Trail bytes made durable by the receiver", &labels, inbound.bytes);
        metrics.position("received", "the durable end of a received trail", &labels, inbound.end);
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &metrics.registry).expect("a string takes any text");
    text
}

impl Metrics {
    fn group(&mut self, seen: &GroupState) {
        let own = [("group", seen.group.name.as_str()), ("program", seen.group.program.command())];
        for state in State::ALL {
            let name = state.to_string().to_lowercase();
            let labels = [&own[..], &[("state", name.as_str())]].concat();
            self.gauge(
                "group_state",
                "1 for the state that the group is in",
                &labels,
                (seen.observed.state() == state).into(),
            );
        }
        self.counter("restarts", "Restarts by this manager", &own, seen.restarts);
        self.gauge(
            "standbys",
            "Processes that wait to take the group over",
            &own,
            seen.observed.standbys.len() as f64,
        );
        self.gauge(
            "group_healthy",
            "Whether the group passes the health check",
            &own,
            seen.problem.is_none().into(),
        );
        let Some(status) = &seen.observed.status else { return };
        let now = UtcTime::now();
        if let Some((lag, every)) = status.end_to_end_lag(now).zip(status.heartbeat) {
            let help =
                "The age of the newest source time that the group has dealt with; absent without heartbeats";
            self.gauge("end_to_end_lag_seconds", help, &own, lag.as_secs_f64());
            self.gauge(
                "heartbeat_interval_seconds",
                "How often its source writes a heartbeat",
                &own,
                every.as_secs_f64(),
            );
        }
        let stalled = status.stalled.filter(|_| status.state.is_alive()).map(|since| now.since(since));
        self.gauge(
            "stalled_seconds",
            "How long it has been retrying or stuck",
            &own,
            stalled.unwrap_or_default().as_secs_f64(),
        );
        let is_waiting = matches!(status.activity, Activity::Waiting(_)) || !status.troubles.is_empty();
        let gauges = [
            (
                "lag_seconds",
                "How far the group is behind its source; it grows while the group is stuck",
                seen.lag.as_secs_f64(),
            ),
            (
                "waiting",
                "Whether the group waits for something other than new changes",
                (is_waiting && status.state.is_alive()).into(),
            ),
            ("open_transactions", "Transactions that have not ended", status.open.count as f64),
            ("spilled_bytes", "Bytes of open transactions on disk", status.open.spilled_bytes as f64),
        ];
        gauges.into_iter().for_each(|(name, help, value)| self.gauge(name, help, &own, value));
        if let Some(scn) = status.checkpoint.scn {
            self.gauge(
                "checkpoint_scn",
                "The SCN of the last commit that was checkpointed",
                &own,
                scn.0 as f64,
            );
        }
        self.position(
            "checkpoint",
            "the checkpoint in the trail that the group reads",
            &own,
            status.checkpoint.position,
        );
        for (trail, end) in &status.outputs {
            let labels = [&own[..], &[("trail", trail.as_str())]].concat();
            self.position(
                "output",
                "the durable end of a trail that the group writes or ships",
                &labels,
                Some(*end),
            );
        }
        self.counter("retries", "Attempts to reach a source or target that failed", &own, status.retries);
        self.counter(
            "shipped_bytes",
            "Trail bytes that receivers have acknowledged",
            &own,
            status.shipped_bytes,
        );
        for table in status.statistics.tables() {
            let counts = table.during(Period::Total);
            let labels =
                [&own[..], &[("table", table.source.as_str()), ("target", table.target.as_str())]].concat();
            self.counter("discards", "Records written to the discard file", &labels, counts.discards());
            for op in Op::ALL {
                let labels = [&labels[..], &[("op", op.name())]].concat();
                self.counter(
                    "operations",
                    "Changes written or delivered since the group started",
                    &labels,
                    counts.of(op),
                );
            }
        }
    }

    fn position(&mut self, name: &str, what: &str, labels: &Pairs<'_>, position: Option<Position>) {
        let Some(Position { seqno, rba }) = position else { return };
        self.gauge(
            &format!("{name}_seqno"),
            &format!("The sequence of {what}"),
            labels,
            seqno.signed() as f64,
        );
        self.gauge(&format!("{name}_rba"), &format!("The RBA of {what}"), labels, rba.0 as f64);
    }

    fn gauge(&mut self, name: &str, help: &str, labels: &Pairs<'_>, value: f64) {
        let family =
            self.gauges.entry(name.to_owned()).or_insert_with(|| registered(&mut self.registry, name, help));
        family.get_or_create(&owned(labels)).set(value);
    }

    fn counter(&mut self, name: &str, help: &str, labels: &Pairs<'_>, value: u64) {
        let family = self
            .counters
            .entry(name.to_owned())
            .or_insert_with(|| registered(&mut self.registry, name, help));
        family.get_or_create(&owned(labels)).inc_by(value);
    }
}

fn registered<M: prometheus_client::registry::Metric + Clone + Default>(
    registry: &mut Registry,
    name: &str,
    help: &str,
) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn owned(labels: &Pairs<'_>) -> Labels {
    labels.iter().map(|(name, value)| (*name, (*value).to_owned())).collect()
}
