//! What the clients of HTTP services share.

use std::time::Duration;

use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};
use ureq::typestate::AgentScope;

/// It trusts the system's authorities, and follows no redirect, so credentials go to the named host alone.
pub fn client(timeout: Duration) -> ConfigBuilder<AgentScope> {
    let tls = TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(RootCerts::PlatformVerifier);
    let config = Agent::config_builder().tls_config(tls.build()).timeout_global(Some(timeout));
    config.http_status_as_error(false).max_redirects(0)
}
