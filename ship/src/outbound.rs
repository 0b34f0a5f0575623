//! The remote trails of an extract. Each is written to a local outbox, and shipped from there.

use std::path::{Path, PathBuf};

use groups::{Folder, Home, Run};
use params::{Output, Params, RemoteHost};
use trail::{Error, Result, TrailPath};

use crate::credentials::HOW_TO_MAKE;
use crate::shipment::StillNeeded;
use crate::{Credentials, Ending, Hold, RemoteName, Role, Shipment};

pub struct Outbound {
    run: Run,
    /// One for each output.
    local: Vec<TrailPath>,
    shipments: Vec<Shipment>,
}

/// Where an extract keeps what it has not shipped yet.
pub fn outbox(home: &Home, group: &str) -> PathBuf {
    home.path(Folder::Trails.name()).join("outbox").join(group)
}

impl Outbound {
    pub fn plan(run: &Run, params: &Params, still_needed: StillNeeded) -> Result<Self> {
        let group = run.name().map(|name| name.as_str()).or(params.name.as_deref()).unwrap_or("extract");
        let mut plan = Self { run: run.clone(), local: Vec::new(), shipments: Vec::new() };
        for output in &params.extract.outputs {
            let Some(host) = &output.remote else {
                plan.local.push(output.trail.clone());
                continue;
            };
            let trail = plan.unused_name(&outbox(run.home(), group), output);
            plan.shipments.push(shipment(
                run.home(),
                trail.clone(),
                output,
                host,
                Role::Outbox(still_needed),
            )?);
            plan.local.push(trail);
        }
        Ok(plan)
    }

    /// For a pump whose outputs are all remote, and all take `source` as it is.
    pub fn passing_through(
        run: &Run,
        params: &Params,
        source: &TrailPath,
        first: Option<trail::Seqno>,
    ) -> Result<Self> {
        let mut shipments = Vec::new();
        for output in &params.extract.outputs {
            let host = output.remote.as_ref().expect("only a remote trail can be a mirror");
            let only = output.selection.patterns().next().is_some().then(|| output.selection.clone());
            let role = if shipments.is_empty() { Role::Main } else { Role::Background };
            shipments.push(Shipment {
                first,
                only,
                ..shipment(run.home(), source.clone(), output, host, role)?
            });
        }
        Ok(Self { run: run.clone(), local: vec![source.clone(); shipments.len()], shipments })
    }

    /// Where output number `index` is to be written.
    pub fn local_trail(&self, index: usize) -> &TrailPath {
        &self.local[index]
    }

    /// Ships while `work` runs. If that ends by itself, shipping goes on until the receivers have it all.
    /// A shipment that fails stops the run.
    pub fn ship_during<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (run, ending) = (&self.run, Ending::default());
        if let Some(group) = run.name().map(|name| name.as_str()) {
            let current: Vec<_> = self.shipments.iter().map(|shipment| shipment.hold(Some(group))).collect();
            let is_current =
                |hold: &Hold| current.contains(&Hold { id: None, acknowledged: None, ..hold.clone() });
            Hold::release_group(run.home(), group, is_current)?;
        }
        std::thread::scope(|scope| {
            let ending = &ending;
            let ship = |shipment: &Shipment| shipment.run(run, ending).inspect_err(|_| run.stop().request());
            let senders: Vec<_> =
                self.shipments.iter().map(|shipment| scope.spawn(move || ship(shipment))).collect();
            let worked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            while !senders.iter().all(|sender| sender.is_finished()) {
                if run.should_stop() || !matches!(worked, Ok(Ok(_))) {
                    ending.soon()
                } else {
                    ending.when_drained()
                }
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
            let mut outcome = worked.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            for sender in senders {
                match (sender.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), &outcome) {
                    (Err(error), Ok(_)) => outcome = Err(error),
                    (Err(error), Err(_)) => tracing::error!("{error}"),
                    (Ok(_), _) => {}
                }
            }
            outcome
        })
    }

    /// The name does not depend on the host, so that a receiver may move.
    fn unused_name(&self, outbox: &Path, output: &Output) -> TrailPath {
        let name = output.trail.path().file_name().unwrap_or("trail".as_ref());
        let folders =
            [outbox.to_owned()].into_iter().chain((2..).map(|number: u32| outbox.join(number.to_string())));
        let mut paths = folders.map(|folder| folder.join(name));
        let path = paths
            .find(|path| self.local.iter().all(|used| used.path() != path))
            .expect("the numbers never end");
        match output.trail {
            TrailPath::Series(_) => TrailPath::Series(path),
            TrailPath::Single(_) => TrailPath::Single(path),
        }
    }
}

fn shipment(
    home: &Home,
    trail: TrailPath,
    output: &Output,
    host: &RemoteHost,
    role: Role,
) -> Result<Shipment> {
    let credentials = Credentials::find(home, host.credentials.as_deref())?;
    if host.must_encrypt && credentials.is_none() {
        return Err(Error::usage(format!("RMTHOST {host} has ENCRYPT, which needs credentials for TLS"))
            .hint(HOW_TO_MAKE));
    }
    let name = RemoteName::Path(output.trail.to_string());
    let (to, compress) = (host.clone(), host.compress);
    Ok(Shipment { trail, to, name, credentials, compress, first: None, only: None, role })
}
