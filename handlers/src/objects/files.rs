//! A bucket as the place of a file handler's finished files.

use params::Scope;
use trail::{Error, IoContext, Result};

use super::access::{Access, BucketName, Service};
use super::bucket::Bucket;
use crate::files::{Destination, FinalizeAction, PATH_KEYS, Staged, Staging, Store, split_folder};
use crate::template::{self, Template, Usage};
use crate::{Context, Host};

/// `None` unless one of the handler's paths is the URL of an object store.
pub fn destination_by_paths(scope: &Scope, context: &Context) -> Option<Destination> {
    let idle = FinalizeAction::read(scope).idle_folder_key();
    let paths =
        || PATH_KEYS.into_iter().filter(|key| *key != idle).filter_map(|key| Some((key, scope.text(key)?)));
    let (first, (written, _)) = paths().find_map(|(key, path)| Some((key, BucketName::split(path)?)))?;
    for (key, path) in paths() {
        let is_relative = key.ends_with("Template") && first == "rootFilePath";
        if BucketName::split(path).map_or(!is_relative, |(other, _)| other != written) {
            scope.reject(key, &format!("all the handler's paths must lie in one bucket, as {first} does"));
        }
    }
    if !PATH_KEYS[..3].contains(&first) {
        scope.reject(first, "it must lie with the files, so pathMappingTemplate must name this bucket too");
    }
    let name =
        scope.parsed(first, |_| bucket_name(written.service, &written.name, context)).unwrap_or(written);
    Some(destination(name, scope, context))
}

/// For GoldenGate's `s3` event handler.
pub fn destination_by_bucket(scope: &Scope, context: &Context) -> Option<Destination> {
    const BUCKET: &str = "bucketMappingTemplate";
    let written =
        BucketName { service: Service::S3, name: scope.required(BUCKET).unwrap_or_default().to_owned() };
    let name = scope.parsed(BUCKET, |text| bucket_name(Service::S3, text, context)).unwrap_or(written);
    for key in PATH_KEYS {
        scope.parsed(key, |path| match path.contains("://") {
            true => Err(Error::usage(format!("it is a path within the bucket that {BUCKET} names"))),
            false => Ok(()),
        });
    }
    Some(destination(name, scope, context))
}

fn bucket_name(service: Service, text: &str, context: &Context) -> Result<BucketName> {
    let group = context.host.group.as_deref().unwrap_or("SPECIALRUN");
    let template = Template::parse(text, &template::Context { group, usage: Usage::File })?;
    let name = BucketName { service, name: template.constant().unwrap_or(text).to_owned() };
    name.check().map(|()| name)
}

fn destination(name: BucketName, scope: &Scope, context: &Context) -> Destination {
    let access = Access::read(scope, &context.root, Some(name.service));
    Destination {
        store: Box::new(ObjectFiles { name, access, host: context.host.clone(), bucket: None }),
        default_folder: "",
        within_store: |path| BucketName::split(path).map_or(path.trim_start_matches('/'), |(_, key)| key),
    }
}

struct ObjectFiles {
    name: BucketName,
    access: Access,
    host: Host,
    bucket: Option<Bucket>,
}

impl ObjectFiles {
    fn bucket(&mut self) -> Result<&Bucket> {
        let bucket =
            self.bucket.take().map_or_else(|| Bucket::open(&self.name, &self.access, &self.host), Ok)?;
        Ok(self.bucket.insert(bucket))
    }
}

impl Store for ObjectFiles {
    fn describe(&self, folder: &str) -> String {
        format!("files in {}", self.url(folder))
    }

    fn url(&self, path: &str) -> String {
        format!("{}/{path}", self.name)
    }

    fn connect(&mut self, folder: &str) -> Result<()> {
        self.bucket()?.has_objects_under(folder).map(drop)
    }

    fn probe(&mut self, path: &str) -> Result<()> {
        // A number may be added to the name.
        self.bucket()?.key(&format!("{path}_000000")).map(drop)
    }

    fn staging(&self) -> Staging {
        Staging::OnThisHost
    }

    fn exists(&mut self, path: &str) -> Result<bool> {
        self.bucket()?.exists(path)
    }

    fn read(&mut self, path: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.bucket()?.read(path)?.map(Vec::from))
    }

    fn replace(&mut self, path: &str, content: &[u8]) -> Result<()> {
        self.bucket()?.replace(path, content.to_vec().into())
    }

    fn publish(&mut self, Staged { local, hidden }: Staged<'_>, to: &str, replaces: bool) -> Result<bool> {
        match replaces {
            true => self.replace(to, &std::fs::read(local).doing("read", local)?).map(|()| true),
            false => self.bucket()?.create(
                to,
                (&mut std::fs::File::open(local).doing("open", local)?, local),
                split_folder(hidden).1,
            ),
        }
    }
}
