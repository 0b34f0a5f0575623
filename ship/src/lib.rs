//! Mirrors trails between hosts. `docs/tasks/shipping.md` describes the protocol.
//!
//! What this crate guarantees:
//! - The copy holds the same bytes as the trail, so a position means the same at both ends.
//! - Either end may be killed, and the link cut, at any instant. The receiver's files say where to go on.
//! - A sender's [`Hold`] keeps from purging whatever the receiver has not made durable.
//! - A receiver writes only inside its folder, and accepts other hosts only through TLS with credentials.

mod credentials;
mod feed;
mod folder;
mod hold;
mod issue;
mod outbound;
mod receiver;
mod sender;
mod session;
mod shipment;
mod store;
mod wire;

pub use credentials::{Credentials, DEFAULT_CREDENTIALS};
pub use folder::TrailFolder;
pub use hold::Hold;
pub use issue::{issue_certificates, issue_secret};
pub use outbound::{Outbound, outbox};
pub use receiver::{Inbound, Receiver, ReceiverOptions};
pub use shipment::{Ending, Role, Shipment};
pub use wire::RemoteName;

pub const PROTOCOL_VERSION: u16 = <wire::Request as trail::Stored>::VERSION;

/// The threads that serve sockets and timers. Disk work has threads of its own.
pub fn runtime() -> trail::Result<tokio::runtime::Runtime> {
    let built = tokio::runtime::Builder::new_current_thread().enable_all().build();
    built.map_err(|cause| {
        trail::Error::new(trail::Kind::Io, format!("cannot start the network runtime: {cause}"))
    })
}
