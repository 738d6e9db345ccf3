//! Learns from access times which files builds read behind Cargo's back.
//!
//! Each file is *armed* with an ancient access time. Under `relatime` the first read replaces it and
//! later ones do not, so it tells whether the file was read before the build ended.

use std::{
    collections::HashMap,
    fs::{self, File, FileTimes, Metadata},
    io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use toki_cargo::{dep_info_inputs, normalize};
use toki_model::{IoContext, Result};
use toki_source::{Kind, TRIPWIRE};

use crate::{
    activity::{Activity, Job},
    clock::Clock,
    os,
    packages::Role,
    placing::{Change, How},
    record::{Askers, Readers, Record, Stamp},
    survey::Survey,
};

/// After a day, `relatime` lets another read move the mark.
const MARK_LIFE: Duration = Duration::from_secs(23 * 60 * 60);

/// Which read of a file its access time tells of, on this file system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Marks {
    First,
    /// With `strictatime`.
    Latest,
    /// With `noatime`, and on Windows.
    None,
}

impl Marks {
    pub(crate) fn probe(folder: &Path) -> Self {
        let path = folder.join("read-probe");
        let read = || fs::read(&path).and_then(|_| fs::metadata(&path)).map(|m| mark(&m)).ok()?;
        let tick = || Clock(folder.join("clock")).tick().ok();
        let probe = || {
            fs::write(&path, "probe").and_then(|()| arm(&path)).ok()?;
            let first = tick().and_then(|()| read())?;
            let second = tick().and_then(|()| read())?;
            Some(if first == second { Self::First } else { Self::Latest })
        };
        probe().unwrap_or(Self::None)
    }
}

fn armed() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(86_400)
}

fn arm(path: &Path) -> io::Result<Metadata> {
    let file = File::open(path)?;
    file.set_times(FileTimes::new().set_accessed(armed()))?;
    file.metadata()
}

/// When a file was read, unless it is still armed.
pub(crate) fn mark(metadata: &Metadata) -> Option<SystemTime> {
    metadata.accessed().ok().filter(|time| metadata.is_file() && *time != armed())
}

/// Whether it still matters who reads this file.
pub(crate) fn is_watched(record: &Record, path: &Path) -> bool {
    record.files.get(path).is_some_and(|file| {
        file.kind != Kind::Link
            && file.readers != Readers::Unknown
            && !matches!(Role::of(path), Role::Manifest | Role::Lock)
    })
}

/// Arms these files of the source, and these heads. Toki must be done with its own reading.
pub(crate) fn arm_all(
    base: &Path,
    record: &mut Record,
    files: &[&Path],
    heads: &[PathBuf],
) -> Result<()> {
    let arm = |path: &Path| arm(path).at("set the access time of", path);
    for path in files {
        if let Some(file) = record.files.get_mut(*path) {
            file.stamp = Stamp::of(&arm(&base.join(path))?);
        }
    }
    heads.iter().try_for_each(|head| arm(head).map(drop))?;
    let tripwire = base.with_file_name(TRIPWIRE);
    set_tripwire(&tripwire).at("write", &tripwire)
}

/// Under `relatime`, a file that was modified in the future tells of its *latest* read. That cannot
/// be done to `HEAD`, since build scripts have Cargo watch it.
fn set_tripwire(path: &Path) -> io::Result<()> {
    let future = SystemTime::now() + 365 * MARK_LIFE;
    let file = File::options().create(true).append(true).open(path)?;
    file.set_times(FileTimes::new().set_accessed(armed()).set_modified(future))
}

/// Those that were read of the files that any question about the commit starts from.
pub(crate) fn heads_read(base: &Path, record: &Record) -> Vec<PathBuf> {
    let is_read = |head: &PathBuf| fs::metadata(head).is_ok_and(|head| mark(&head).is_some());
    heads(base, record).filter(is_read).collect()
}

fn heads(base: &Path, record: &Record) -> impl Iterator<Item = PathBuf> {
    record.history.folders.iter().map(move |folder| base.join(&**folder).join("HEAD"))
}

/// Whoever reads a folder's Rust files behind Cargo's back has probably listed it, and so would
/// read a new one too.
pub(crate) fn suspect_listers(record: &Record, changes: &mut [Change]) {
    let is_new_rust =
        |change: &&mut Change| change.how == How::Added && Role::of(&change.path) == Role::Rust;
    let added: Vec<_> = changes.iter_mut().filter(is_new_rust).collect();
    if added.is_empty() {
        return;
    }
    let mut by_folder = HashMap::new();
    for (path, file) in &record.files {
        if file.readers != Readers::NONE && Role::of(path) == Role::Rust {
            by_folder.entry(path.parent()).or_insert(Readers::NONE).merge(&file.readers);
        }
    }
    for change in added {
        change.readers.merge(by_folder.get(&change.path.parent()).unwrap_or(&Readers::NONE));
    }
}

/// The evidence that one run left.
pub(crate) struct Evidence<'a> {
    pub(crate) marks: Marks,
    pub(crate) activity: &'a Activity<'a>,
    pub(crate) survey: &'a Survey,
    pub(crate) dep_info: &'a [PathBuf],
}

impl Evidence<'_> {
    /// Notes in the record who may have read what.
    pub(crate) fn teach(&self, base: &Path, record: &mut Record) {
        let named: Vec<_> =
            self.dep_info.iter().flat_map(|file| inputs(file, base, record)).collect();
        for input in named {
            if let Some(file) = record.files.get_mut(input.as_path()) {
                file.compiled = true;
            }
        }
        let read: Vec<_> = match self.marks {
            Marks::None => record.files.keys().map(|path| (path.to_path_buf(), None)).collect(),
            _ => (self.survey.read.iter().filter(|(_, time)| self.is_by_build(*time)))
                .map(|(path, time)| (path.clone(), Some(*time)))
                // A file that was deleted or replaced afterwards took its mark with it.
                .chain(
                    self.survey
                        .missing
                        .iter()
                        .chain(&self.survey.touched)
                        .map(|path| (path.clone(), None)),
                )
                .collect(),
        };
        let built = self.activity.packages();
        for (path, time) in read {
            if !is_watched(record, &path) {
                continue;
            }
            let holder = record.packages.holder(&path, &built).map(|package| &*package.name);
            let readers = self.readers(record, &path, time, holder);
            record.files.entry(path.into()).and_modify(|file| file.readers.merge(&readers));
        }
        let askers = heads(base, record).map(|head| self.askers(base, record, &head)).max();
        record.history.askers = record.history.askers.max(askers.unwrap_or_default());
    }

    fn is_by_build(&self, time: SystemTime) -> bool {
        self.marks != Marks::First
            || self.activity.lasted_until(time)
            || time > self.activity.until() + MARK_LIFE
    }

    /// Who may have read this file unknown to Cargo. Its package is `holder`.
    fn readers(
        &self,
        record: &Record,
        path: &Path,
        time: Option<SystemTime>,
        holder: Option<&str>,
    ) -> Readers {
        let is_own = |job: &&Job| Some(job.unit.package()) == holder;
        let jobs = (self.activity.jobs().filter(|job| time.is_none_or(|time| job.covers(time))))
            .filter(|job| is_own(job) || record.packages.is_local(job.unit.package()));
        let jobs: Vec<_> = jobs.collect();
        let role = Role::of(path);
        let suspects = if record.files[path].compiled && matches!(role, Role::Rust | Role::Prose) {
            // A package is compiled after its own script. Another's is suspect only if the package
            // was not being compiled at the time.
            let is_explained = jobs.iter().any(|job| is_own(job) && !job.is_script());
            let is_suspect = |job: &&Job| job.is_script() && (is_own(job) || !is_explained);
            jobs.into_iter().filter(|job| time.is_some() && is_suspect(job)).collect()
        } else if role == Role::Rust && jobs.iter().any(|job| is_own(job) && !job.lists_inputs()) {
            jobs
        } else {
            return Readers::Unknown;
        };
        Readers::Known(suspects.iter().map(|job| job.unit.package().to_owned()).collect())
    }

    fn askers(&self, base: &Path, record: &Record, head: &Path) -> Askers {
        let is_as_built = |head: &Metadata| self.activity.lasted_until(os::changed(head));
        let Some(head) = fs::metadata(head).ok().filter(is_as_built) else { return Askers::Local };
        let time = match (self.marks, mark(&head)) {
            (Marks::First, Some(time)) if self.is_by_build(time) => time,
            (Marks::First, _) | (Marks::Latest, None) => return Askers::Nobody,
            (Marks::Latest | Marks::None, _) => return Askers::Local,
        };
        // Cargo itself looks at the repository before it starts, to list a script's package.
        let last_opened = fs::metadata(base.with_file_name(TRIPWIRE)).ok().as_ref().and_then(mark);
        if last_opened.is_some_and(|last| self.activity.began_after(last.max(time))) {
            return Askers::Direct;
        }
        let (scripts, compilers): (Vec<_>, Vec<_>) = (self.activity.jobs())
            .filter(|job| job.covers(time) && record.packages.is_local(job.unit.package()))
            .partition(|job| job.is_script());
        if scripts.is_empty() && !compilers.is_empty() { Askers::Anybody } else { Askers::Local }
    }
}

/// The files below the base that a dep-info file names.
pub(crate) fn inputs(dep_info: &Path, base: &Path, record: &Record) -> Vec<PathBuf> {
    let text = fs::read(dep_info).unwrap_or_default();
    let cargo_root = base.join(&*record.cargo_root);
    dep_info_inputs(&String::from_utf8_lossy(&text))
        .filter_map(|path| Some(normalize(&cargo_root.join(path)).strip_prefix(base).ok()?.into()))
        .collect()
}
