//! The copies of a handler's schemas in `format.schemaDirectory`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use trail::disk::{self, replace_file};
use trail::{IoContext, Result};

use super::{About, Schema, Setup};

/// The handler that writes into a folder itself, for Avro's schemas and for JSON's. Handlers are built in the order
/// of their list, so that is the first, whichever of their threads meets a table first.
static OWNERS: Mutex<BTreeMap<(PathBuf, bool), String>> = Mutex::new(BTreeMap::new());

pub(super) struct SchemaFiles {
    folder: PathBuf,
    keeps_versions: bool,
}

impl SchemaFiles {
    /// A later handler's schemas may differ from the first's, so they go into a folder named after it.
    pub fn read(Setup { scope, handler, context, .. }: &Setup, about: &About) -> Self {
        let folder = scope.parsed("schemaDirectory", |path| disk::refuse_url(path).map(|()| path));
        let (mut folder, prefix) = (context.home.join(folder.unwrap_or("dirdef")), handler.full_key(""));
        let name = prefix.trim_end_matches('.').rsplit('.').next().unwrap_or_default();
        let mut owners = OWNERS.lock().unwrap_or_else(PoisonError::into_inner);
        if about.has_schema
            && owners
                .entry((std::path::absolute(&folder).unwrap_or(folder.clone()), about.is_avro))
                .or_insert(name.to_owned())
                != name
        {
            folder.push(crate::template::path_safe(name));
        }
        Self { folder, keeps_versions: scope.flag("versionSchemas").unwrap_or(false) }
    }

    pub fn store(&self, schema: &Schema) -> Result<()> {
        let (disk, folder) = (disk::os(), &self.folder);
        let path = folder.join(schema.file_name());
        let old = std::fs::read(&path).if_present("read", &path)?;
        if old.as_deref() == Some(schema.text.as_bytes()) {
            return Ok(());
        }
        if let Some(old) = old.filter(|_| self.keeps_versions) {
            let (folder, now) = (folder.join("history"), jiff::ZonedDateTime::now());
            disk.create_dir(&folder).doing("create", &folder)?;
            let name = format!("{}_{}", now.strftime("%Y-%m-%d_%H-%M-%S%.6f"), schema.file_name());
            replace_file(&*disk, &folder.join(name), &old)?;
        }
        disk.create_dir(folder).doing("create", folder)?;
        // Groups share this folder, so each writes under a temporary name of its own.
        let temporary = disk::hidden_sibling(&path, &hex::encode(disk.random_id()?));
        std::fs::write(&temporary, &schema.text).doing("write", &temporary)?;
        disk.rename(&temporary, &path).doing("rename", &temporary)
    }
}
