//! One bucket, with calls that wait and errors that say whether to try again.

use std::error::Error as _;
use std::fs::File;
use std::io::{Read, Seek};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use object_store::client::HttpError;
use object_store::path::Path as Key;
use object_store::{
    Attribute, Attributes, Error as StoreError, GetOptions, MultipartUpload, ObjectStore, ObjectStoreExt,
    PutMode, PutMultipartOptions, PutOptions, RetryError,
};
use trail::{Error, IoContext, Kind, Result};

use super::access::{Access, BucketName, REQUEST_TIMEOUT};
use crate::Host;
use crate::patience::Patience;

/// A larger file goes in parts of this size.
const PART_BYTES: u64 = 8 << 20;
const PARTS_AT_ONCE: usize = 4;
const MOST_PARTS: u64 = 10_000;
const KEY_BYTES: usize = 1024;
/// The user metadata that tells our upload from another's. Azure allows no hyphen in it.
const TOKEN: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed("redotrail"));

pub struct Bucket {
    name: BucketName,
    client: Arc<dyn ObjectStore>,
    patience: Patience,
}

impl Bucket {
    pub fn open(name: &BucketName, access: &Access, host: &Host) -> Result<Self> {
        Ok(Self {
            name: name.clone(),
            client: access.client(name)?,
            patience: Patience::new(host, REQUEST_TIMEOUT)?,
        })
    }

    /// `Key::from` would escape characters, and so give the object another name.
    pub fn key(&self, path: &str) -> Result<Key> {
        Key::parse(path).ok().filter(|_| path.len() <= KEY_BYTES).ok_or_else(|| {
            Error::data(format!("{}/{path} is no name for an object", self.name))
                .hint(format!("Keep it within {KEY_BYTES} bytes, with no step that is empty or only points."))
        })
    }

    /// Also shows that the bucket is there.
    pub fn has_objects_under(&self, folder: &str) -> Result<bool> {
        let mut objects = self.client.list(Some(&self.key(folder)?));
        Ok(self.call("list", folder, async { objects.next().await.transpose() })?.is_some())
    }

    pub fn exists(&self, path: &str) -> Result<bool> {
        Ok(self.if_present("look up", path, self.client.head(&self.key(path)?))?.is_some())
    }

    pub fn read(&self, path: &str) -> Result<Option<Bytes>> {
        let key = self.key(path)?;
        self.if_present("read", path, async { self.client.get(&key).await?.bytes().await })
    }

    pub fn read_ranges(&self, path: &str, ranges: &[Range<u64>]) -> Result<Option<Vec<Bytes>>> {
        self.if_present("read", path, self.client.get_ranges(&self.key(path)?, ranges))
    }

    pub fn replace(&self, path: &str, content: Bytes) -> Result<()> {
        self.call("write", path, self.client.put(&self.key(path)?, content.into())).map(drop)
    }

    pub fn remove(&self, path: &str) -> Result<()> {
        self.if_present("remove", path, self.client.delete(&self.key(path)?)).map(drop)
    }

    /// Uploads the file, unless the name is taken. Says whether the object is then the one with this token.
    pub fn create(&self, path: &str, (file, local): (&mut File, &Path), token: &str) -> Result<bool> {
        let (key, len) = (self.key(path)?, file.metadata().doing("read", local)?.len());
        file.rewind().doing("read", local)?;
        let attributes = Attributes::from_iter([(TOKEN, token.to_owned())]);
        // This spares a second upload after a crash, and guards where the store ignores the condition.
        if let Some(is_ours) = self.has_token(path, token)? {
            return Ok(is_ours);
        }
        let mut next_part = || {
            let size = PART_BYTES.max(len.div_ceil(MOST_PARTS));
            let mut part = Vec::with_capacity(size.min(len) as usize);
            file.by_ref().take(size).read_to_end(&mut part).doing("read", local).map(|_| part)
        };
        let outcome = if len <= PART_BYTES {
            let options = PutOptions { mode: PutMode::Create, attributes, ..PutOptions::default() };
            self.answer("write", path, self.client.put_opts(&key, next_part()?.into(), options))?.map(drop)
        } else {
            let options = PutMultipartOptions { attributes, ..PutMultipartOptions::default() };
            let mut upload = self.call("write", path, self.client.put_multipart_opts(&key, options))?;
            let outcome = self.send_parts(path, &mut *upload, &mut next_part);
            if !matches!(outcome, Ok(Ok(())))
                && let Err(error) = self.call("give up", path, upload.abort())
            {
                tracing::warn!("{}; its parts stay until a lifecycle rule removes them", error.message());
            }
            outcome?
        };
        match outcome {
            Ok(()) => Ok(true),
            // An earlier try of the same request may have got through.
            Err(
                cause @ (StoreError::AlreadyExists { .. }
                | StoreError::Precondition { .. }
                | StoreError::NotFound { .. }),
            ) => self
                .has_token(path, token)?
                .ok_or_else(|| self.failure("write", path, &cause).into_kind(Kind::Unreachable)),
            Err(cause) => Err(self.failure("write", path, &cause)),
        }
    }

    fn send_parts(
        &self,
        path: &str,
        upload: &mut dyn MultipartUpload,
        next_part: &mut dyn FnMut() -> Result<Vec<u8>>,
    ) -> Result<object_store::Result<()>> {
        loop {
            let parts = (0..PARTS_AT_ONCE).map(|_| next_part()).collect::<Result<Vec<_>>>()?;
            let sending: Vec<_> = parts
                .into_iter()
                .filter(|part| !part.is_empty())
                .map(|part| upload.put_part(part.into()))
                .collect();
            if sending.is_empty() {
                return Ok(self.answer("write", path, upload.complete())?.map(drop));
            }
            self.call("write", path, try_join_all(sending))?;
        }
    }

    fn has_token(&self, path: &str, token: &str) -> Result<Option<bool>> {
        let found = self.if_present(
            "look up",
            path,
            self.client.get_opts(&self.key(path)?, GetOptions::new().with_head(true)),
        )?;
        Ok(found.map(|object| object.attributes.get(&TOKEN).is_some_and(|own| own.as_ref() == token)))
    }

    fn answer<T>(&self, action: &str, path: &str, call: impl Future<Output = T>) -> Result<T> {
        self.patience
            .answer(call, || format!("no answer has come to a request to {action} {}/{path}", self.name))
    }

    fn call<T>(
        &self,
        action: &str,
        path: &str,
        call: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T> {
        self.answer(action, path, call)?.map_err(|cause| self.failure(action, path, &cause))
    }

    fn if_present<T>(
        &self,
        action: &str,
        path: &str,
        call: impl Future<Output = object_store::Result<T>>,
    ) -> Result<Option<T>> {
        match self.answer(action, path, call)? {
            Err(StoreError::NotFound { .. }) => Ok(None),
            answer => answer.map(Some).map_err(|cause| self.failure(action, path, &cause)),
        }
    }

    fn failure(&self, action: &str, path: &str, cause: &StoreError) -> Error {
        let causes: Vec<_> = std::iter::successors(cause.source(), |cause| (*cause).source()).collect();
        let request = causes.iter().find_map(|cause| cause.downcast_ref::<RetryError>());
        let (kind, cause, hint) =
            match request.and_then(|request| Some((request.status()?, request.body().unwrap_or_default()))) {
                Some((status, body)) => {
                    // The rest of a refusal may repeat the request, with its session token.
                    let element =
                        |name| Some(body.split_once(&format!("<{name}>"))?.1.split('<').next()?.to_owned());
                    let (code, message) =
                        (element("Code").unwrap_or_default(), element("Message").unwrap_or_default());
                    let is_passing = status.is_server_error() && status != 501
                        || [408, 429].contains(&status.as_u16())
                        || code == "RequestTimeout";
                    let hint = match status.as_u16() {
                        _ if is_passing => "Check the store.",
                        404 => "Create the bucket, or correct its name.",
                        301 | 307 | 400 => "Check the region and the endpoint.",
                        _ => "Check the keys, and that they may list, read, write and delete there.",
                    };
                    let kind = if is_passing { Kind::Unreachable } else { Kind::Service };
                    (kind, format!("{status} {code} {message}").trim_end().to_owned(), hint)
                }
                None => {
                    let kind = if causes.iter().any(|cause| cause.is::<HttpError>()) {
                        Kind::Unreachable
                    } else {
                        Kind::Service
                    };
                    (
                        kind,
                        causes.last().map_or(cause.to_string(), ToString::to_string),
                        "Check the endpoint, the region and the network.",
                    )
                }
            };
        Error::new(kind, format!("cannot {action} {}/{path}: {cause}", self.name)).hint(hint)
    }
}
