//! Finds the files that `SOURCEFILE` and `extract mine` name.

use std::path::{Path, PathBuf};

use trail::disk::folder_of;
use trail::{Error, IoContext, Result, Watcher};

/// Files, folders and wildcards.
pub struct SourceFiles<'a>(pub &'a [String]);

impl SourceFiles<'_> {
    /// In the order given, and within a folder or a wildcard by name, with numbers by their value.
    /// Unless `may_be_missing`, each must name a file.
    pub fn list(&self, may_be_missing: bool) -> Result<Vec<PathBuf>> {
        let mut all = Vec::new();
        for pattern in self.0 {
            let mut files = expand(pattern)?;
            if files.is_empty() && !may_be_missing {
                return Err(Error::usage(format!("there is no file {pattern}"))
                    .hint("Check the path. Relative paths start at the home folder."));
            }
            files.sort_by_cached_key(|path| natural_order(&path.to_string_lossy()));
            all.append(&mut files);
        }
        Ok(all)
    }

    pub fn watcher(&self) -> Watcher {
        let folders =
            self.0.iter().map(Path::new).map(|path| if path.is_dir() { path } else { folder_of(path) });
        Watcher::new(folders)
    }
}

fn expand(pattern: &str) -> Result<Vec<PathBuf>> {
    let path = Path::new(pattern);
    let pattern = match std::fs::metadata(path).if_present("read", path)? {
        Some(found) if found.is_file() => return Ok(vec![path.to_owned()]),
        Some(found) if found.is_dir() => {
            format!("{}/*", glob::Pattern::escape(pattern.trim_end_matches('/')))
        }
        Some(_) => {
            return Err(Error::usage(format!("{pattern} is no plain file"))
                .hint("Write the rows to a file, so that a restart can read open transactions again."));
        }
        None => pattern.to_owned(),
    };
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
    let matches = glob::glob_with(&pattern, options)
        .map_err(|cause| Error::usage(format!("`{pattern}` is not a path with wildcards: {}", cause.msg)))?;
    let paths = matches.map(|found| found.map_err(|cause| Error::io("list", cause.path(), cause.error())));
    paths.filter(|path| !path.as_ref().is_ok_and(|path| !path.is_file())).collect()
}

/// Puts `rows-9` before `rows-10`.
fn natural_order(name: &str) -> Vec<u8> {
    let runs = name.as_bytes().chunk_by(|one, other| one.is_ascii_digit() == other.is_ascii_digit());
    let padding = |run: &[u8]| if run[0].is_ascii_digit() { 20usize.saturating_sub(run.len()) } else { 0 };
    runs.flat_map(|run| std::iter::repeat_n(b'0', padding(run)).chain(run.iter().copied())).collect()
}

/// Files are written and copied side by side, so one can arrive after its successor. It is missing after this long.
pub const GAP_PATIENCE: std::time::Duration = std::time::Duration::from_secs(15);
