//! `trail manager`: it receives trails, starts and restarts groups, purges, and serves the status page.
//!
//! No group depends on it. It learns of them as any command does, by looking once a second.

mod lag;
mod purging;
mod restarts;
mod survey;
mod web;

use std::sync::Arc;
use std::time::Duration;

use groups::{Folder, Home, Program, Run, RunSpec, Sender};
use params::{DEFAULT_PORT, ManagerSettings, Params, RemoteHost};
use ship::{Credentials, Receiver, ReceiverOptions, TrailFolder};
use tokio::sync::watch;
use trail::Result;

use crate::group::Group;
use crate::out::Out;
use crate::shipping::{IDLE_LIMIT, MAX_CONNECTIONS};
pub use survey::{Survey, Surveyor};
pub use web::Server;

pub const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Labels of what the manager publishes about itself.
pub const PORT_DETAIL: &str = "Port";
pub const PAGE_DETAIL: &str = "Status Page";
pub const RECEIVER_DETAIL: &str = "Receiver";

pub fn execute(home: &Home, out: &mut Out) -> Result<()> {
    let name = Group::manager().name;
    groups::run(home, RunSpec { program: Program::Manager, name: Some(&name), report_file: None }, |run| {
        let file = home.parameter_file(&name);
        let text = if file.exists() { params::read_text(&file)? } else { String::new() };
        let params = Params::parse(&home.path(""), &file, &text, params::Program::Manager)?;
        params.findings.check()?;
        params.findings.log_notices();
        run.report(&format!("Parameters in force, from {}:\n{}", file.display(), params.findings.in_force()));
        let settings = &params.manager;

        let receiver = Receiver::bind(receiver_options(home, &params)?, run)?;
        let page = web::Server::bind(&settings.status_page)?;
        run.detail(PORT_DETAIL, Some(receiver.address().port().to_string()));
        run.detail(RECEIVER_DETAIL, Some(receiver.description()));
        run.detail(PAGE_DETAIL, page.as_ref().map(web::Server::url));
        out.line(receiver.description())?;
        page.iter().try_for_each(|page| out.line(format!("status page at {}", page.url())))?;

        let surveyor =
            Surveyor { home, only: None, receiver: Some(&receiver), lag_critical: settings.lag_critical };
        let (publish, surveys) = watch::channel(Arc::new(surveyor.look(None)));
        let runtime = ship::runtime()?;
        page.map(|page| page.spawn(&runtime, surveys)).transpose()?;
        run.working();
        std::thread::scope(|scope| {
            let watchers = [
                scope.spawn(|| supervise(run, settings, surveyor, &publish)),
                scope.spawn(|| purging::purge_periodically(run, settings)),
            ];
            // The manager ends when any of its tasks does, so that it never looks healthy without one.
            scope.spawn(move || {
                while run.stop().sleep(LOOK_EVERY) && !watchers.iter().any(|watcher| watcher.is_finished()) {}
                run.stop().request();
            });
            let served = runtime.block_on(receiver.serve());
            run.stop().request();
            served
        })
    })
}

fn receiver_options(home: &Home, params: &Params) -> Result<ReceiverOptions> {
    let settings = &params.manager;
    let host = settings.listen.as_deref().unwrap_or("127.0.0.1").trim_matches(['[', ']']).to_owned();
    let folder = settings.trail_folder.clone().unwrap_or_else(|| home.path(Folder::Trails.name()));
    Ok(ReceiverOptions {
        listen: RemoteHost { host, port: settings.port.unwrap_or(DEFAULT_PORT), ..RemoteHost::default() }
            .to_string(),
        folder: TrailFolder::open(home, &folder)?,
        credentials: Credentials::find(home, settings.credentials.as_deref())?,
        access_rules: settings.access_rules.clone(),
        max_connections: settings.max_connections.unwrap_or(MAX_CONNECTIONS),
        idle_limit: settings.idle_limit.unwrap_or(IDLE_LIMIT),
        digits: params.digits,
    })
}

fn supervise(
    run: &Run,
    settings: &ManagerSettings,
    surveyor: Surveyor<'_>,
    publish: &watch::Sender<Arc<Survey>>,
) {
    let mut survey = Arc::clone(&publish.borrow());
    let (mut restarts, mut lags) = (restarts::Restarts::new(settings), lag::LagWatch::new(settings));
    restarts.autostart(run.home(), &survey);
    while run.stop().sleep(LOOK_EVERY) {
        let mut next = surveyor.look(Some(&survey));
        run.receives(next.inbound.iter().map(|inbound| {
            let sender = Sender { address: inbound.sender.to_string(), is_connected: inbound.is_connected };
            (inbound.trail.display().to_string(), sender)
        }));
        restarts.review(run.home(), &mut next);
        lags.review(&next);
        next.faults.extend(run.status().troubles.into_values());
        survey = Arc::new(next);
        publish.send_replace(Arc::clone(&survey));
    }
}
