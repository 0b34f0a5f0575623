//! A group that runs as a service, with no manager: as a standby, and with its own status page.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use clap::Args;
use groups::{GroupName, Home, Program};
use params::{RemoteHost, StatusPage, parse_duration};
use tokio::sync::{oneshot, watch};
use trail::{Error, Result};

use crate::manager::{LOOK_EVERY, Server, Survey, Surveyor};

#[derive(Args)]
#[command(next_help_heading = "As a service")]
pub struct Service {
    /// Waits while another process runs the group, and takes it over when that dies
    #[arg(long, conflicts_with = "until_end")]
    standby: bool,
    /// Serves this group's page, /health, /live and /metrics; on 127.0.0.1 unless an address is given
    #[arg(long, value_name = "[ADDR:]PORT")]
    status_page: Option<RemoteHost>,
    /// The lag, or the time of retries, after which /health fails [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration, requires = "status_page")]
    lag_critical: Option<Duration>,
}

impl Service {
    pub fn run_group(
        &self,
        home: &Home,
        program: Program,
        name: &GroupName,
        run: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        // A standby with a wrong file must say so now, and not when it is needed.
        if self.standby {
            home.parameters_of(program, name)?.check()?;
        }
        self.serve(home, name, run)
    }

    pub fn run_paramfile(
        &self,
        home: &Home,
        program: Program,
        file: &Path,
        mut run: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        if !self.standby && self.status_page.is_none() {
            return run();
        }
        let params = home.read_parameters(program, file)?;
        params.check()?;
        let name = params.name.as_deref().filter(|_| !params.replicat.special_run).ok_or_else(|| {
            Error::usage(format!(
                "--standby and --status-page are for a group, and {} names none",
                file.display()
            ))
            .hint(format!("Begin it with `{program} name`, and remove any SPECIALRUN."))
        })?;
        self.serve(home, &name.parse()?, run)
    }

    fn serve(&self, home: &Home, name: &GroupName, mut run: impl FnMut() -> Result<()>) -> Result<()> {
        let mut work = || if self.standby { groups::stand_by(home, name, &mut run) } else { run() };
        let setting = self.status_page.clone().map_or(StatusPage::Off, StatusPage::At);
        let bound = Server::bind(&setting)
            .map_err(|error| error.hint("Give --status-page a free port of this host."));
        let Some(page) = bound? else { return work() };
        tracing::info!("status page at {}", page.url());
        let surveyor = Surveyor { home, only: Some(name), receiver: None, lag_critical: self.lag_critical };
        let (publish, surveys) = watch::channel(Arc::new(surveyor.look(None)));
        let runtime = ship::runtime()?;
        page.spawn(&runtime, surveys)?;
        std::thread::scope(|scope| {
            let ((_working, ended), (_serving, served)) = (channel::<()>(), oneshot::channel::<()>());
            scope.spawn(move || runtime.block_on(served));
            scope.spawn(move || {
                while ended.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
                    let last: Arc<Survey> = Arc::clone(&publish.borrow());
                    publish.send_replace(Arc::new(surveyor.look(Some(&last))));
                }
            });
            work()
        })
    }
}
