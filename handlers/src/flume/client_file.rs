//! The property file of Flume's RPC client.

use std::num::NonZeroU32;
use std::time::Duration;

use params::{Findings, Properties};

pub struct ClientFile {
    /// The first that answers is used.
    pub hosts: Vec<String>,
    pub batch_size: usize,
    pub connect_timeout: Duration,
    pub request_timeout: Duration,
}

pub fn is_for_rpc_client(properties: &Properties) -> bool {
    ["hosts", "client.type"].iter().any(|key| properties.scope("").has(key))
}

/// The verdict on each key.
pub fn check_rpc_client(properties: &Properties) -> Findings {
    ClientFile::read(properties);
    properties.finish()
}

impl ClientFile {
    pub fn read(properties: &Properties) -> Self {
        const TYPE: &str = "client.type";
        let file = properties.scope("");
        let kinds = ["default", "default_failover", "default_loadbalance", "thrift"].map(|kind| (kind, kind));
        let kind = file.choice(TYPE, &kinds).unwrap_or("default");
        match kind {
            "thrift" => file
                .refuse(TYPE, "only Avro is spoken; give the agent a source of type avro, and write default"),
            "default_loadbalance" => {
                file.note(TYPE, "events go to one agent at a time, so that they stay in order")
            }
            _ => {}
        }
        let address = |name: &str| {
            let key = format!("hosts.{name}");
            let address = file.required(&key)?;
            if address
                .rsplit_once(':')
                .is_none_or(|(host, port)| host.is_empty() || port.parse::<u16>().is_err())
            {
                file.reject(&key, "it must be HOST:PORT");
            }
            Some(address.to_owned())
        };
        let mut hosts: Vec<_> =
            file.required("hosts").unwrap_or_default().split_whitespace().filter_map(address).collect();
        if kind == "default" && hosts.len() > 1 {
            file.note("hosts", "only the first is used, unless client.type is default_failover");
            hosts.truncate(1);
        }
        for key in
            ["max-attempts", "backoff", "maxBackoff", "host-selector", "maxIoWorkers", "maxConnections"]
        {
            file.no_effect(key, "one connection is used, and an outage is waited out");
        }
        let listed =
            |name: &str| file.text("hosts").unwrap_or_default().split_whitespace().any(|own| own == name);
        for key in file.keys() {
            if key.strip_prefix("hosts.").is_some_and(|name| !listed(name)) {
                file.no_effect(key, "hosts does not list it");
            } else if ["trust", "compression-level"].iter().any(|start| key.starts_with(start)) {
                file.no_effect(key, "there is no TLS and no compression");
            }
        }
        if file.flag("ssl") == Some(true) {
            file.refuse(
                "ssl",
                "it has no TLS; send to an agent on this host, and let that one's Avro sink use it",
            );
        }
        if file.choice("compression-type", &[("none", false), ("deflate", true)]) == Some(true) {
            file.refuse(
                "compression-type",
                "events are not compressed; set none, here and in the agent's source",
            );
        }
        let number =
            |key: &str, default: u32| file.number::<NonZeroU32>(key).map_or(default, NonZeroU32::get);
        let timeout = |key: &str| Duration::from_millis(number(key, 20_000).into());
        let batch_size = number("batch-size", 100) as usize;
        Self {
            hosts,
            batch_size,
            connect_timeout: timeout("connect-timeout"),
            request_timeout: timeout("request-timeout"),
        }
    }
}
