//! `trail purge`, and the manager's `PURGEOLDEXTRACTS`. A file goes only when nobody may read it again.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use groups::text::{clock, plural, size};
use groups::{Home, observe};
use ship::Hold;
use trail::mirror::last_marked_file;
use trail::{Error, Header, IoContext, Position, Result, Seqno, TrailPath, Wait, disk};

use crate::group::Group;
use crate::out::Out;
use crate::trail_files::{WHOLE, file_range};

#[derive(Args)]
pub struct Options {
    /// A trail's prefix, such as dirdat/or
    #[arg(required = true, value_name = "TRAIL")]
    trails: Vec<PathBuf>,
    /// Says what would be removed, and removes nothing
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Keeps at least this many of the newest files
    #[arg(long, value_name = "N", default_value_t = 1)]
    keep_files: u64,
    /// Keeps the files written within this time, such as 12h. A trail that no group reads is purged only with this
    #[arg(long, value_name = "TIME", value_parser = params::parse_duration)]
    keep_for: Option<Duration>,
}

#[derive(Clone, Copy)]
pub struct Keep {
    pub files: u64,
    pub written_within: Option<Duration>,
}

/// A group or a sender that may still read a trail.
struct Consumer {
    /// `None` for a hold. A pump that mirrors its source is replaced in the list by its holds.
    group: Option<String>,
    who: String,
    /// `None` if it needs every file.
    from: Option<Position>,
}

pub struct Plan {
    /// Oldest first, with their sizes.
    pub removable: Vec<(PathBuf, u64)>,
    /// The oldest file that stays, and why.
    pub first_kept: Option<(PathBuf, Vec<String>)>,
    pub kept: u64,
}

pub fn execute(options: &Options, home: &Home, out: &mut Out) -> Result<()> {
    let keep = Keep { files: options.keep_files, written_within: options.keep_for };
    for named in &options.trails {
        let range = file_range(&home.path(named))?;
        let trail = &range.trail;
        if range.files != WHOLE || matches!(trail, TrailPath::Single(_)) {
            return Err(Error::usage(format!("{} is a single file", named.display()))
                .hint("Name a trail by its prefix, such as dirdat/or."));
        }
        let plan = Plan::make(home, trail, keep)?;
        let Some((first_kept, reasons)) = &plan.first_kept else {
            return Wait::NoFiles { trail: trail.path().to_owned() }.into_end();
        };
        let verb = if options.dry_run { "would remove" } else { "removed" };
        let mut tell = |path: &Path| out.line(format!("{verb} {}", path.display()));
        if options.dry_run {
            plan.removable.iter().try_for_each(|(path, _)| tell(path))?;
        } else {
            plan.carry_out(tell)?;
        }
        let (count, bytes) =
            (plan.removable.len() as u64, plan.removable.iter().map(|(_, bytes)| bytes).sum());
        let (gone, kept) = (plural(count, "file"), plural(plan.kept, "file"));
        out.line(format!(
            "{trail}: {verb} {gone} ({}); keeping {kept} from {} on:",
            size(bytes),
            first_kept.display()
        ))?;
        reasons.iter().try_for_each(|reason| out.line(format!("  {reason}")))?;
    }
    Ok(())
}

impl Plan {
    pub fn make(home: &Home, trail: &TrailPath, keep: Keep) -> Result<Self> {
        let files = trail.list(&*disk::os())?;
        let resumes_from = last_marked_file(&*disk::os(), trail)?.unwrap_or(Seqno(0));
        let store_needs = extract::full_rows::observe(trail)?.and_then(|(totals, _)| totals.position);
        let consumers = consumers(home, trail)
            .map_err(|error| error.at(format_args!("cannot tell who needs {trail}")))?;
        let mut plan = Self { removable: Vec::new(), first_kept: None, kept: files.len() as u64 };
        for (seqno, path) in files {
            let metadata = path.metadata().doing("read", &path)?;
            let age = metadata.modified().doing("read", &path)?.elapsed().unwrap_or_default();
            let needing =
                consumers.iter().filter(|consumer| consumer.from.is_none_or(|from| from.seqno <= seqno));
            let mut reasons: Vec<_> = needing.map(Consumer::to_string).collect();
            let rules = [
                (store_needs.is_some_and(|from| seqno >= from.seqno), "the row store of FULLROWS catches up from it".to_owned()),
                (seqno >= resumes_from, "the trail's writer resumes from it".to_owned()),
                (keep.files > 1 && plan.kept <= keep.files, format!("the newest {} files are to be kept", keep.files)),
                (keep.written_within.is_some_and(|limit| age < limit), format!("it was written only {} ago", clock(age))),
                (
                    consumers.is_empty() && keep.written_within.is_none(),
                    "no group or sender of this home reads the trail; to purge by age alone, give --keep-for or MINKEEPHOURS"
                        .to_owned(),
                ),
            ];
            reasons.extend(rules.into_iter().filter_map(|(applies, reason)| applies.then_some(reason)));
            if !reasons.is_empty() {
                plan.first_kept = Some((path, reasons));
                break;
            }
            plan.removable.push((path, metadata.len()));
            plan.kept -= 1;
        }
        Ok(plan)
    }

    /// Oldest first.
    pub fn carry_out(&self, mut removed: impl FnMut(&Path) -> Result<()>) -> Result<()> {
        for (path, _) in &self.removable {
            disk::remove_oldest(&*disk::os(), path)?;
            removed(path)?;
        }
        Ok(())
    }
}

impl std::fmt::Display for Consumer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.from {
            Some(position) => write!(f, "{} is at {position}", self.who),
            None => write!(f, "{} needs every file", self.who),
        }
    }
}

fn consumers(home: &Home, trail: &TrailPath) -> Result<Vec<Consumer>> {
    let (groups, mut consumers) = (Group::all(home)?, Vec::new());
    for group in &groups {
        if let Some(input) = group
            .facts(home)?
            .input
            .filter(|input| is_same_trail(&home.path(input.trail.path()), trail.path()))
        {
            let state = observe(home, group.program, &group.name)?.state();
            consumers.push(Consumer {
                group: Some(group.name.to_string()),
                who: format!("{group} ({state})"),
                from: input.needed_from,
            });
        }
    }
    let newest = trail
        .list(&*disk::os())?
        .into_iter()
        .rev()
        .find_map(|(_, path)| Header::of_file(&*disk::os(), &path).transpose());
    let id = newest.transpose()?.map(|header| header.trail);
    for hold in
        Hold::all(home)?.into_iter().filter(|hold| is_same_trail(&home.path(&hold.trail), trail.path()))
    {
        let who = match &hold.group {
            Some(name) => format!("EXTRACT {name}, shipping to {},", hold.destination),
            None => format!("`trail ship` to {} (released by --forget)", hold.destination),
        };
        consumers.retain(|consumer| consumer.group.is_none() || consumer.group != hold.group);
        consumers.push(Consumer { group: None, who, from: hold.acknowledged.filter(|_| hold.id == id) });
    }
    Ok(consumers)
}

/// However each path is spelled, and through whatever links.
pub fn is_same_trail(one: &Path, other: &Path) -> bool {
    let folder = |path: &Path| disk::folder_of(path).canonicalize().ok();
    one == other
        || one.file_name() == other.file_name() && folder(one).is_some_and(|one| Some(one) == folder(other))
}

/// The trails that have a file whose path, or whose prefix, matches.
pub fn trails_matching(pattern: &Path) -> Result<Vec<TrailPath>> {
    let mut trails = Vec::new();
    for digits in [0, 6, 9] {
        let pattern = format!("{}{}", pattern.display(), "[0-9]".repeat(digits));
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let paths = glob::glob_with(&pattern, options)
            .map_err(|cause| Error::usage(format!("{pattern}: {}", cause.msg)))?;
        for path in paths {
            let path = path.map_err(|cause| Error::io("list", cause.path(), cause.error()))?;
            // What is no trail file, such as one of GoldenGate's, is not ours to purge.
            let header =
                path.is_file().then(|| Header::of_file(&*disk::os(), &path).ok().flatten()).flatten();
            let trail = header.and_then(|header| TrailPath::series_of(&path, header.seqno));
            trails.extend(trail.filter(|trail| !trails.contains(trail)));
        }
    }
    Ok(trails)
}
