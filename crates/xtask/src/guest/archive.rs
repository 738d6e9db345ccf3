//! Writes an initramfs: the cpio archive that Linux unpacks as its first file system.

use std::{
    io::{self, Write},
    path::Path,
};

const FOLDER: usize = 0o040_755;
const EXECUTABLE: usize = 0o100_755;

/// A cpio archive in the `newc` format, built in memory.
#[derive(Default)]
pub(super) struct Archive(Vec<u8>);

impl Archive {
    /// Adds an executable file and its parent folders. Linux accepts a repeated folder.
    pub(super) fn add(&mut self, path: &Path, contents: &[u8]) {
        let folders: Vec<_> = path.ancestors().skip(1).collect();
        for folder in folders.into_iter().rev() {
            self.entry(folder, FOLDER, &[]);
        }
        self.entry(path, EXECUTABLE, contents);
    }

    pub(super) fn write_to(mut self, mut file: impl Write) -> io::Result<()> {
        self.entry(Path::new("TRAILER!!!"), 0, &[]);
        file.write_all(&self.0)
    }

    fn entry(&mut self, path: &Path, mode: usize, contents: &[u8]) {
        let name = [path.as_os_str().as_encoded_bytes(), b"\0"].concat();
        // Inode, mode, owner, group, links, time, size, four device numbers, name's size, checksum.
        let fields = [0, mode, 0, 0, 1, 0, contents.len(), 0, 0, 0, 0, name.len(), 0];
        let header = format!("070701{}", fields.map(|field| format!("{field:08x}")).concat());
        for part in [&[header.as_bytes(), &name].concat(), contents] {
            self.0.extend_from_slice(part);
            self.0.resize(self.0.len().next_multiple_of(4), 0);
        }
    }
}
