//! The process record: a file from which a run's processes can be found after its supervisor died.
//!
//! ```text
//! toki-contain 1 BOOT_ID
//! SELECTOR
//! SELECTOR
//! ```
//!
//! Lines are only appended, and a line without its newline is ignored. Nothing is synced: a crash
//! that loses the page cache also ends the processes.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
};

use crate::{
    error::path_error,
    system::{self, Selector},
};

const FORMAT: &str = "toki-contain";
const VERSION: u32 = 1;
const WRITING: &str = "write the process record";

/// A process record that is open for writing.
pub(crate) struct ProcessRecord {
    file: File,
    path: PathBuf,
}

impl ProcessRecord {
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        let file = File::create(path).map_err(|cause| path_error(WRITING, path, cause))?;
        let mut record = Self { file, path: path.into() };
        record.append(&format!("{FORMAT} {VERSION} {}\n", system::boot_id()?))?;
        Ok(record)
    }

    pub(crate) fn add(&mut self, selector: Selector) -> io::Result<()> {
        self.append(&format!("{selector}\n"))
    }

    fn append(&mut self, line: &str) -> io::Result<()> {
        self.file.write_all(line.as_bytes()).map_err(|cause| path_error(WRITING, &self.path, cause))
    }

    /// Deletes the file. Failure is ignored, since the selectors of a finished run match nothing.
    pub(crate) fn remove(self) {
        _ = fs::remove_file(self.path);
    }
}

/// Returns the selectors in a record, or `None` if the file does not exist.
pub(crate) fn read(path: &Path) -> io::Result<Option<Vec<Selector>>> {
    let selectors = match fs::read(path) {
        Ok(bytes) => parse(&String::from_utf8_lossy(&bytes), &system::boot_id()?),
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => Err(error),
    };
    selectors.map(Some).map_err(|cause| path_error("read the process record", path, cause))
}

/// Parses a record. One that is damaged or from another boot has no selectors.
fn parse(text: &str, this_boot_id: &str) -> io::Result<Vec<Selector>> {
    let mut lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
    let mut header = lines.next().unwrap_or_default().split(' ');
    match (header.next(), header.next().and_then(|version| version.parse().ok()), header.next()) {
        (Some(FORMAT), Some(VERSION), Some(boot_id)) if boot_id == this_boot_id => {
            Ok(lines.filter_map(Selector::parse).collect())
        }
        (Some(FORMAT), Some(version), _) if version > VERSION => Err(io::Error::new(
            ErrorKind::Unsupported,
            format!("a newer Toki wrote it (version {version}); upgrade this one"),
        )),
        _ => Ok(Vec::new()),
    }
}
