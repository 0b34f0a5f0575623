//! Parameters of shipping.

use std::path::PathBuf;

use trail::TrailPath;

use super::{EXTRACT, Parameter, capture, honoured, refused};
use crate::syntax::{Args, Parsed};
use crate::{Params, RemoteHost};

#[derive(Clone, Debug, Default)]
pub struct RemoteSettings {
    /// The last `RMTHOST`, which the remote trails below it go to.
    pub host: Option<RemoteHost>,
    pub passthru: bool,
    /// Whether `NOPASSTHRU` stands anywhere.
    pub has_nopassthru: bool,
}

pub(super) const SHIPPING: &[Parameter] = &[
    honoured(
        "RMTHOST host, MGRPORT port [, COMPRESS] [, ENCRYPT] [, CREDENTIALS file]",
        EXTRACT,
        "the receiver of the remote trails below it; `ENCRYPT` insists on TLS",
        remote_host,
    ),
    honoured(
        "RMTTRAIL prefix [, MEGABYTES n|SIZE size]",
        EXTRACT,
        "a trail on the remote host, for the `TABLE` statements below it",
        |args, params| remote_output(args, params, TrailPath::Series),
    ),
    honoured("RMTFILE file", EXTRACT, "like `RMTTRAIL`, but one file that never rolls", |args, params| {
        remote_output(args, params, TrailPath::Single)
    }),
    honoured(
        "PASSTHRU|NOPASSTHRU",
        EXTRACT,
        "whether a pump mirrors its source trail, or writes a trail of its own",
        |args, params| {
            if args.name() == "PASSTHRU" {
                params.remote.passthru = true
            } else {
                params.remote.has_nopassthru = true
            }
            Ok(())
        },
    ),
    refused(
        "RMTTASK",
        EXTRACT,
        "a load goes through a file, so that it can resume; write RMTFILE here, and EXTFILE with SPECIALRUN in the replicat",
    ),
];

fn remote_output(args: &mut Args, params: &mut Params, kind: fn(PathBuf) -> TrailPath) -> Parsed {
    let host = params.remote.host.clone().ok_or_else(|| args.wrong("it needs an RMTHOST above it"))?;
    let path = args.value("a path on the remote host")?.replace('\\', "/");
    capture::add_output(args, params, kind(path.strip_prefix("./").unwrap_or(&path).into()), Some(host))
}

fn remote_host(args: &mut Args, params: &mut Params) -> Parsed {
    let mut host: RemoteHost = args.parsed("a host", str::parse)?;
    let tuning = ["TCPBUFSIZE", "TCPFLUSHBYTES", "COMPRESSTHRESHOLD", "TIMEOUT"];
    loop {
        if args.any_keyword(&["MGRPORT", "PORT"]).is_some() {
            host.port = args.number("a port")?;
        } else if args.keyword("COMPRESS") {
            host.compress = true;
        } else if args.keyword("CREDENTIALS") {
            host.credentials = Some(args.path("a file")?);
        } else if args.keyword("ENCRYPT") {
            host.must_encrypt = !args.word("NONE");
            if let Some(cipher) = args.any_keyword(&["AES128", "AES192", "AES256", "BLOWFISH"]) {
                args.option_has_no_effect(cipher, "the connection uses TLS 1.3");
            }
        } else if args.keyword("KEYNAME") {
            args.value("a key's name")?;
            args.option_has_no_effect("KEYNAME", "TLS uses the file that `trail credentials` makes");
        } else if let Some(option) = args.any_keyword(&tuning) {
            args.value("a number")?;
            args.option_has_no_effect(
                option,
                "the stream tunes itself, and reconnects for as long as it takes",
            );
        } else if let Some(option) = args.any_keyword(&["STREAMING", "NOSTREAMING"]) {
            args.option_has_no_effect(
                option,
                "bytes always stream, and count as shipped once they are durable",
            );
        } else {
            params.remote.host = Some(host);
            return Ok(());
        }
    }
}
