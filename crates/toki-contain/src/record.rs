//! The file from which a run's processes can be found after its supervisor has died.
//!
//! ```text
//! toki-contain 1 BOOT
//! CLUE
//! CLUE
//! ```
//!
//! Lines are only appended, and count only when whole. Nothing is synced: whatever loses the page
//! cache also ends the processes.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
};

use crate::{
    failed,
    system::{self, Clue},
};

const FORMAT: &str = "toki-contain";
const VERSION: u32 = 1;
const WRITING: &str = "write the process record";

pub(crate) struct Record {
    file: File,
    path: PathBuf,
}

impl Record {
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        let file = File::create(path).map_err(|cause| failed(WRITING, path, cause))?;
        let mut record = Self { file, path: path.into() };
        record.append(&format!("{FORMAT} {VERSION} {}\n", system::boot()?))?;
        Ok(record)
    }

    pub(crate) fn add(&mut self, clue: Clue) -> io::Result<()> {
        self.append(&format!("{clue}\n"))
    }

    fn append(&mut self, line: &str) -> io::Result<()> {
        self.file.write_all(line.as_bytes()).map_err(|cause| failed(WRITING, &self.path, cause))
    }

    /// A record that stays does no harm, since its clues match nothing.
    pub(crate) fn remove(self) {
        _ = fs::remove_file(self.path);
    }
}

/// The clues in a record, or `None` if there is no record.
pub(crate) fn read(path: &Path) -> io::Result<Option<Vec<Clue>>> {
    let clues = match fs::read(path) {
        Ok(bytes) => parse(&String::from_utf8_lossy(&bytes), &system::boot()?),
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => Err(error),
    };
    clues.map(Some).map_err(|cause| failed("read the process record", path, cause))
}

fn parse(text: &str, this_boot: &str) -> io::Result<Vec<Clue>> {
    let mut lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
    let mut header = lines.next().unwrap_or_default().split(' ');
    match (header.next(), header.next().and_then(|version| version.parse().ok()), header.next()) {
        (Some(FORMAT), Some(VERSION), Some(boot)) if boot == this_boot => {
            Ok(lines.filter_map(Clue::parse).collect())
        }
        (Some(FORMAT), Some(version), _) if version > VERSION => Err(io::Error::new(
            ErrorKind::Unsupported,
            format!("a newer Toki wrote it (version {version}); upgrade this one"),
        )),
        _ => Ok(Vec::new()),
    }
}
