//! `type=hbase`: a namespace for each schema, and a cell of text for each column, through HBase's REST gateway.

mod cells;
mod gateway;
mod store;

use cells::Cells;
use gateway::Gateway;
use params::{Findings, Scope};
use store::HBase;

use crate::keyed::{self, Keyed};
use crate::{Context, Handler};

pub(crate) fn build(scope: &Scope<'_>, context: &Context<'_>, _: &mut Findings) -> Option<Box<dyn Handler>> {
    let settings = keyed::Settings::read(scope);
    scope.no_effect("pkUpdateHandling", "a row whose key changes is always moved");
    scope.no_effect(
        "setHBaseOperationTimestamp",
        "the handler's own rising timestamps keep a row's changes in order",
    );
    if scope.choice("authType", &[("none", false), ("kerberos", true)]) == Some(true) {
        scope.refuse("authType", "the gateway logs in to the cluster; set none, and guard the gateway with a proxy that takes userName and password");
    }
    ["kerberosPrincipal", "kerberosKeytabFile"]
        .iter()
        .for_each(|key| scope.no_effect(key, "the gateway logs in to the cluster"));
    let name = |key: &str, default: &'static str| {
        let name = scope.text(key).unwrap_or(default);
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            scope.reject(key, "it must be letters, digits and _");
        }
        name
    };
    let (family, namespace) = (name("hBaseColumnFamilyName", "cf"), name("progressNamespace", "redotrail"));
    let (cells, gateway) = (Cells::read(scope), Gateway::read(scope)?);
    let (description, store) =
        (gateway.to_string(), HBase::new(gateway, family, namespace, cells.null.clone()));
    Some(Keyed::boxed(settings, context, (description, namespace), Box::new(store), Box::new(cells)))
}
