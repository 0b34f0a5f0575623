//! The `hdfs` handler: the rolling writer, with finished files uploaded over Hadoop's own protocol.

mod site;

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use hdfs_native::file::FileWriter;
use hdfs_native::{Client, ClientBuilder, HdfsError};
use params::Scope;
use trail::{Error, IoContext, Kind, Result};

use self::site::Site;
use crate::files::{self, Destination, PATH_KEYS, Staged, Staging, Store};
use crate::patience::Patience;
use crate::{Context, Host, Named};

const CHUNK_BYTES: u64 = 4 << 20;
/// The client has no time limit of its own on a NameNode that has gone silent.
const CALL_TIMEOUT: Duration = Duration::from_secs(120);

/// What the NameNode throws while it starts, fails over or has no DataNode.
const TRANSIENT_ERRORS: [&str; 7] = [
    "org.apache.hadoop.hdfs.server.namenode.SafeModeException",
    "org.apache.hadoop.ipc.StandbyException",
    "org.apache.hadoop.ipc.RetriableException",
    "org.apache.hadoop.ipc.ObserverRetryOnActiveException",
    "org.apache.hadoop.hdfs.server.namenode.NotReplicatedYetException",
    "org.apache.hadoop.hdfs.server.namenode.LeaseExpiredException",
    "java.io.IOException",
];

pub(crate) fn build(scope: &Scope, context: &Context) -> Vec<Named> {
    for key in ["hiveJdbcUrl", "hiveJdbcDriver", "hiveJdbcUserName", "hiveJdbcPassword"] {
        scope.secret(key);
        scope.no_effect(key, "Hive is not contacted; create an external table over the folder");
    }
    scope.no_effect("openNextFileAtRoll", "a file is begun by its first change");
    files::rolling_writers(scope, context, trail::disk::os(), destination(scope, context))
}

pub(crate) fn destination(scope: &Scope, context: &Context) -> Destination {
    let store = Hdfs {
        url: read_url(scope),
        conf_folder: read_conf_folder(scope, context),
        user: scope.text("user").map(str::to_owned),
        kerberos: read_kerberos(scope, context.host),
        host: context.host.clone(),
        connection: None,
        probed: String::new(),
    };
    Destination { store: Box::new(store), default_folder: "/ogg", within_store: |path| split_url(path).1 }
}

/// `hdfs://host:8020` and `/path`.
fn split_url(text: &str) -> (Option<&str>, &str) {
    let Some((scheme, rest)) = text.split_once("://") else { return (None, text) };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let url = &text[..scheme.len() + 3 + authority.len()];
    (Some(url).filter(|_| url != "hdfs://"), if path.is_empty() { "/" } else { path })
}

fn read_url(scope: &Scope) -> Option<String> {
    let mut chosen: Option<&str> = None;
    for key in PATH_KEYS {
        let Some((url, path)) = scope.text(key).map(split_url) else { continue };
        let is_below_root = key.ends_with("Template") && scope.has("rootFilePath");
        if !path.starts_with('/') && !is_below_root {
            scope.reject(key, "a path in HDFS must begin with / or with hdfs://");
        }
        match url {
            Some(url) if !url.starts_with("hdfs://") && !url.starts_with("viewfs://") => {
                scope
                    .reject(key, "only hdfs:// and viewfs:// are spoken; type=filewriter writes local files");
            }
            Some(url) if *chosen.get_or_insert(url) != url => {
                scope.reject(key, "all the handler's paths must lie in one cluster");
            }
            _ => {}
        }
    }
    chosen.map(str::to_owned)
}

/// With `None`, the client looks in `HADOOP_CONF_DIR` and `HADOOP_HOME`.
fn read_conf_folder(scope: &Scope, context: &Context) -> Option<PathBuf> {
    const CLASSPATH: &str = "gg.classpath";
    if let Some(folder) = scope.text("hadoopConfDir") {
        return Some(context.host.path(folder));
    }
    let entries = context.root.text(CLASSPATH)?.split(':').filter(|entry| !entry.is_empty());
    let found =
        entries.map(|entry| context.host.path(entry)).find(|folder| folder.join("core-site.xml").is_file());
    match &found {
        Some(folder) => {
            context.root.note(CLASSPATH, &format!("Hadoop's settings come from {}", folder.display()))
        }
        None => context
            .root
            .no_effect(CLASSPATH, "none of its folders holds a core-site.xml, and no Java runs here"),
    }
    found
}

struct Kerberos {
    principal: Option<String>,
    keytab: Option<PathBuf>,
}

fn read_kerberos(scope: &Scope, host: &Host) -> Option<Kerberos> {
    let [principal, keytab] = ["kerberosPrincipal", "kerberosKeytabFile"];
    // Event handlers have no authType.
    let is_implied = !scope.full_key("").starts_with("gg.handler.") && scope.has(principal);
    if !scope.choice("authType", &[("none", false), ("kerberos", true)]).unwrap_or(is_implied) {
        [principal, keytab].iter().for_each(|key| scope.no_effect(key, "authType is not kerberos"));
        return None;
    }
    let keytab = scope.text(keytab).map(|path| host.path(path));
    let principal = if keytab.is_some() { scope.required(principal) } else { scope.text(principal) };
    Some(Kerberos { principal: principal.map(str::to_owned), keytab })
}

struct Hdfs {
    url: Option<String>,
    conf_folder: Option<PathBuf>,
    user: Option<String>,
    kerberos: Option<Kerberos>,
    host: Host,
    connection: Option<Connection>,
    /// The folder that was last found writable.
    probed: String,
}

struct Connection {
    client: Client,
    patience: Patience,
    site: Site,
    /// For messages.
    cluster: String,
}

impl Hdfs {
    fn connection(&mut self) -> Result<&Connection> {
        let connection = self.connection.take().map_or_else(|| self.open(), Ok)?;
        Ok(self.connection.insert(connection))
    }

    fn open(&self) -> Result<Connection> {
        let patience = Patience::new(&self.host, CALL_TIMEOUT)?;
        // The replicat waits out an outage itself, and says so; the client only has to try each NameNode.
        let mut settings =
            vec![("dfs.client.failover.max.attempts", "6"), ("dfs.client.failover.sleep.max.millis", "1000")];
        let mut builder = ClientBuilder::new().with_io_runtime(patience.runtime().clone());
        if let Some(url) = &self.url {
            builder = builder.with_url(url);
        }
        if let Some(folder) = &self.conf_folder {
            std::fs::read_dir(folder).doing("read", folder)?;
            builder = builder.with_config_dir(folder.to_string_lossy());
        }
        if let Some(user) = &self.user {
            builder = builder.with_user(user);
        }
        if let Some(Kerberos { principal, keytab }) = &self.kerberos {
            settings.push(("hadoop.security.authentication", "kerberos"));
            if let Some(principal) = principal {
                builder = builder.with_kerberos_principal(principal);
            }
            if let Some(keytab) = keytab {
                File::open(keytab).doing("read", keytab)?;
                builder = builder.with_kerberos_keytab(keytab.to_string_lossy());
            }
        }
        let client = builder.with_config(settings).build().map_err(|cause| {
            Error::usage(format!("cannot tell how to reach HDFS: {cause}")).hint(
                "Set hadoopConfDir or HADOOP_CONF_DIR to the folder of core-site.xml and hdfs-site.xml, or \
                 begin the path with hdfs://HOST:PORT.",
            )
        })?;
        let cluster = self.url.clone().unwrap_or_else(|| "HDFS".to_owned());
        let site = Site::read(self.conf_folder.as_deref())?;
        Ok(Connection { client, patience, site, cluster })
    }
}

impl Connection {
    /// Waits for a call. The outer error is the lack of an answer.
    fn answer<T>(&self, action: &str, path: &str, call: impl Future<Output = T>) -> Result<T> {
        self.patience
            .answer(call, || format!("{} does not answer a request to {action} {path}", self.cluster))
    }

    fn rename(&self, from: &str, to: &str, replaces: bool) -> Result<bool> {
        match self.answer("rename", from, self.client.rename(from, to, replaces))? {
            Ok(()) => Ok(true),
            Err(HdfsError::AlreadyExists(_)) if !replaces => Ok(false),
            Err(cause) => Err(self.failure("rename", from, &cause)),
        }
    }

    fn call<T>(
        &self,
        action: &str,
        path: &str,
        call: impl Future<Output = hdfs_native::Result<T>>,
    ) -> Result<T> {
        self.answer(action, path, call)?.map_err(|cause| self.failure(action, path, &cause))
    }

    fn failure(&self, action: &str, path: &str, cause: &HdfsError) -> Error {
        let (kind, hint) = match cause {
            HdfsError::RPCError(class, _) if TRANSIENT_ERRORS.contains(&class.as_str()) => {
                (Kind::Unreachable, "Check the NameNode and the DataNodes.")
            }
            HdfsError::IOError(_)
            | HdfsError::DataTransferError(_)
            | HdfsError::ChecksumError
            | HdfsError::OperationFailed(_) => (Kind::Unreachable, "Check the NameNode and the DataNodes."),
            HdfsError::SASLError(_)
            | HdfsError::GSSAPIError(..)
            | HdfsError::NoSASLMechanism
            | HdfsError::FatalRPCError(..) => (
                Kind::Service,
                "Check authType, kerberosPrincipal and kerberosKeytabFile against core-site.xml.",
            ),
            _ => (Kind::Service, "Check the path, its quota, and this user's permissions, then start again."),
        };
        // The rest is a Java stack trace.
        let cause = cause.to_string();
        let cause = cause.lines().next().unwrap_or_default();
        Error::new(kind, format!("cannot {action} {path} in {}: {cause}", self.cluster)).hint(hint)
    }

    /// Parent folders that are made implicitly would get the NameNode's modes, so they are made first.
    fn create(&self, path: &str, shown: &str) -> Result<FileWriter> {
        let (folder, _) = files::split_folder(path);
        let folder = Some(folder.trim_end_matches('/')).filter(|folder| !folder.is_empty());
        if let Some(folder) = folder {
            self.call("create", shown, self.client.mkdirs(folder, self.site.folder_mode(), true))?;
        }
        self.call("create", shown, self.client.create(path, self.site.write_options()))
    }

    fn length(&self, path: &str) -> Result<Option<u64>> {
        match self.answer("look up", path, self.client.get_file_info(path))? {
            Ok(status) => Ok(Some(status.length as u64)),
            Err(HdfsError::FileNotFound(_)) => Ok(None),
            Err(cause) => Err(self.failure("look up", path, &cause)),
        }
    }
}

impl Store for Hdfs {
    fn describe(&self, folder: &str) -> String {
        format!("files in {}", self.url(folder))
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.url.as_deref().unwrap_or("hdfs://"))
    }

    fn connect(&mut self, _: &str) -> Result<()> {
        self.exists("/").map(drop)
    }

    fn probe(&mut self, path: &str) -> Result<()> {
        let (folder, name) = files::split_folder(path);
        if self.probed != folder {
            let (hdfs, probe) = (self.connection()?, format!("{folder}.{name}.probe"));
            let mut writer = hdfs.create(&probe, path)?;
            hdfs.call("close", &probe, writer.close())?;
            hdfs.call("remove", &probe, hdfs.client.delete(&probe, false))?;
            folder.clone_into(&mut self.probed);
        }
        Ok(())
    }

    fn staging(&self) -> Staging {
        Staging::Uploaded
    }

    fn upload(&mut self, Staged { local: spool, hidden }: Staged<'_>) -> Result<()> {
        let hdfs = self.connection()?;
        let mut source = File::open(spool).doing("open", spool)?;
        // A killed run still holds the lease on its half of the file. Removing the file ends that.
        hdfs.call("remove", hidden, hdfs.client.delete(hidden, false))?;
        let mut writer = hdfs.create(hidden, hidden)?;
        let mut sent = 0;
        loop {
            let mut chunk = Vec::new();
            match source.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk).doing("read", spool)? {
                0 => break,
                count => sent += count as u64,
            }
            hdfs.call("write", hidden, writer.write_bytes(chunk.into()))?;
        }
        // The client asks the DataNodes to sync each block with its last packet.
        hdfs.call("close", hidden, writer.close())?;
        match hdfs.length(hidden)? {
            Some(length) if length == sent => Ok(()),
            length => Err(Error::unreachable(format!(
                "{} holds {} of the {sent} bytes that were sent to {hidden}",
                hdfs.cluster,
                length.unwrap_or(0)
            ))),
        }
    }

    fn exists(&mut self, path: &str) -> Result<bool> {
        Ok(self.connection()?.length(path)?.is_some())
    }

    fn read(&mut self, path: &str) -> Result<Option<Vec<u8>>> {
        let hdfs = self.connection()?;
        let Some(length) = hdfs.length(path)? else { return Ok(None) };
        let reader = hdfs.call("open", path, hdfs.client.read(path))?;
        let length = length.min(trail::MAX_BODY_BYTES as u64) as usize;
        Ok(Some(hdfs.call("read", path, reader.read_range(0, length))?.to_vec()))
    }

    fn replace(&mut self, path: &str, content: &[u8]) -> Result<()> {
        let (hdfs, new) = (self.connection()?, format!("{path}.new"));
        hdfs.call("remove", &new, hdfs.client.delete(&new, false))?;
        let mut writer = hdfs.create(&new, path)?;
        hdfs.call("write", &new, writer.write_bytes(content.to_vec().into()))?;
        hdfs.call("close", &new, writer.close())?;
        hdfs.rename(&new, path, true).map(drop)
    }

    fn publish(&mut self, file: Staged<'_>, to: &str, replaces: bool) -> Result<bool> {
        self.connection()?.rename(file.hidden, to, replaces)
    }
}
