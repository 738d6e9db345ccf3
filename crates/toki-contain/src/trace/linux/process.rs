//! Reads the arguments of a system call from the process that is stopped in it.

use std::{
    ffi::OsString,
    fs, io,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

/// How much of a string is read at once. It divides every page size, so no read crosses a page.
const CHUNK: u64 = 512;

/// The paths by which a process names itself, and the rest of each one's equivalent in `/proc/PID`.
const OWN_FOLDERS: [(&str, &str); 3] =
    [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd")];

/// A stopped thread, by its id.
#[derive(Clone, Copy)]
pub(super) struct Process(pub(super) u32);

impl Process {
    /// Fills `buffer` from the process's memory.
    pub(super) fn read(self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
        // SAFETY: the kernel writes only to `buffer`, and checks the other process's address.
        let read = unsafe { libc::process_vm_readv(self.0 as _, &local, 1, &remote, 1, 0) };
        if read < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }

    /// Returns the absolute path for the string at `address`, which may be relative to the
    /// descriptor `folder`. An empty string stands for the descriptor's own file.
    pub(super) fn path(self, folder: i32, address: u64) -> io::Result<PathBuf> {
        let path = PathBuf::from(self.string(address)?);
        if path.is_relative() {
            return Ok(self.descriptor(folder)?.join(path));
        }
        let own = OWN_FOLDERS.iter().find_map(|(name, equivalent)| {
            Some(self.folder().join(equivalent).join(path.strip_prefix(name).ok()?))
        });
        Ok(own.unwrap_or(path))
    }

    /// Returns the path that a descriptor was opened at, or the working directory for `AT_FDCWD`.
    pub(super) fn descriptor(self, descriptor: i32) -> io::Result<PathBuf> {
        match descriptor {
            libc::AT_FDCWD => fs::read_link(self.folder().join("cwd")),
            _ => fs::read_link(self.folder().join(format!("fd/{descriptor}"))),
        }
    }

    /// Returns the thread's folder in `/proc`.
    pub(super) fn folder(self) -> PathBuf {
        Path::new("/proc").join(self.0.to_string())
    }

    fn string(self, mut address: u64) -> io::Result<OsString> {
        let (mut bytes, mut buffer) = (Vec::new(), [0; CHUNK as usize]);
        while bytes.len() < libc::PATH_MAX as usize {
            let chunk = &mut buffer[..(CHUNK - address % CHUNK) as usize];
            self.read(address, chunk)?;
            let end = chunk.iter().position(|byte| *byte == 0);
            bytes.extend_from_slice(&chunk[..end.unwrap_or(chunk.len())]);
            if end.is_some() {
                break;
            }
            address += chunk.len() as u64;
        }
        Ok(OsString::from_vec(bytes))
    }
}
