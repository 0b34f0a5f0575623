//! Merges small data files, and writes anew those with many deleted rows.

use foldhash::HashMap;
use trail::Result;

use super::Table;
use crate::iceberg::lake::Lake;
use crate::iceberg::storage::FileNo;

/// So many small files of a partition are merged.
const MOST_SMALL: usize = 5;
/// A file of fewer bytes is merged with any other.
const TINY_BYTES: u64 = 256 << 10;
/// A file is written anew when this share of its rows is deleted, and at least so many.
const MOST_DELETED: (f64, u64) = (0.3, 1000);
/// Changes wait meanwhile, so one round writes no more files of the target size than these.
const ROUND: u64 = 2;

#[derive(Clone, Copy)]
struct Candidate {
    file: FileNo,
    live_bytes: u64,
    is_holey: bool,
}

/// Of one partition. A file joins only others that are as large together, so each row is moved a few times at most.
fn choose(mut files: Vec<Candidate>, target_bytes: u64) -> Vec<Candidate> {
    files.sort_by_key(|file| file.live_bytes);
    let (mut bytes, mut count) = (0, 0);
    for (at, file) in files.iter().enumerate().take_while(|(_, file)| file.live_bytes < target_bytes / 2) {
        if file.live_bytes <= TINY_BYTES.max(bytes) && at + 1 >= MOST_SMALL {
            count = at + 1;
        }
        bytes += file.live_bytes;
        if count > 0 && bytes >= target_bytes {
            break;
        }
    }
    files
        .into_iter()
        .enumerate()
        .filter(|(at, file)| *at < count || file.is_holey)
        .map(|(_, file)| file)
        .collect()
}

impl Table {
    /// It must have nothing staged. Says whether it now has.
    pub fn compact(&mut self, lake: &mut Lake) -> Result<bool> {
        let (mut partitions, target_bytes) =
            (HashMap::<_, Vec<_>>::default(), lake.settings.target_file_bytes);
        for (file, data) in &self.storage.contents.data {
            let deleted = data.deleted.len() as f64 / data.file().record_count().max(1) as f64;
            partitions.entry(data.partition()).or_default().push(Candidate {
                file: *file,
                live_bytes: (data.file().file_size_in_bytes() as f64 * (1.0 - deleted)) as u64,
                is_holey: deleted >= MOST_DELETED.0 && data.deleted.len() >= MOST_DELETED.1,
            });
        }
        let mut chosen: Vec<_> = partitions
            .into_values()
            .map(|files| choose(files, target_bytes))
            .filter(|files| !files.is_empty())
            .collect();
        chosen.sort_by_key(|files| std::cmp::Reverse(files.len()));
        let (fields, mut budget) = (self.fields.clone(), ROUND * target_bytes);
        for files in &chosen {
            let fits = |file: &&Candidate| {
                let has_room = budget > 0;
                budget = budget.saturating_sub(file.live_bytes);
                has_room
            };
            let files: Vec<_> = files.iter().take_while(fits).map(|file| file.file).collect();
            self.rewrite(lake, (&files, &fields), |row, out| {
                out.set(row);
                Ok(())
            })?;
        }
        Ok(!chosen.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_of_commits_leaves_few_files_and_moves_each_row_a_few_times() {
        for commit_bytes in [1 << 10, 100 << 10, 3 << 20] {
            let (mut files, mut moved, mut most_small) = (Vec::<Candidate>::new(), 0, 0);
            for number in 0..2880 {
                files.push(Candidate { file: 2 * number, live_bytes: commit_bytes, is_holey: false });
                let chosen = choose(files.clone(), 128 << 20);
                let live_bytes = chosen.iter().map(|file| file.live_bytes).sum();
                files.retain(|file| chosen.iter().all(|other| other.file != file.file));
                files.extend((live_bytes > 0).then_some(Candidate {
                    file: 2 * number + 1,
                    live_bytes,
                    is_holey: false,
                }));
                moved += live_bytes;
                most_small = most_small.max(files.iter().filter(|file| file.live_bytes < 64 << 20).count());
            }
            assert!(most_small <= 12, "{most_small} files of commits of {commit_bytes} bytes");
            assert!(moved <= 2880 * (10 * commit_bytes).max(TINY_BYTES / 4), "{moved} bytes moved");
        }
    }
}
