//! Object stores: S3 and what speaks its protocol, Google Cloud Storage, and Azure's blobs.

mod access;
mod bucket;
mod create_only;
mod files;

pub use access::{Access, BucketName};
pub use bucket::Bucket;
pub use files::{destination_by_bucket, destination_by_paths};
