//! What stands for `to_parquet` in a build without it. Another build may have left a file that needs it.

use std::path::Path;

use trail::disk::Disk;
use trail::{Error, Result};

use crate::lake::ParquetOptions;

pub(super) fn check(_: &[u8]) -> Result<()> {
    Err(Error::not_built("parquet"))
}

pub(super) fn convert(_: &dyn Disk, _: (&Path, [u8; 16]), _: &Path, _: &ParquetOptions) -> Result<()> {
    Err(Error::not_built("parquet"))
}
