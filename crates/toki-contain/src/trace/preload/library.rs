//! The shared library that [`Preload`](super::Preload) loads into a traced program. The build script
//! compiles this file by itself, with `cfg(preload)`.
//!
//! It replaces a few functions of the C library. Each makes the usual system call, but with
//! [`UNREPORTED`] as its folder's descriptor if the path is of no interest. The kernel ignores that
//! argument when the path is absolute, and the filter lets such a call pass.

#![cfg_attr(preload, no_std)]

use core::{
    ffi::{CStr, c_char, c_int, c_long, c_void},
    mem::{self, MaybeUninit},
    ptr,
    sync::atomic::{AtomicPtr, Ordering::Relaxed},
};

/// The descriptor that marks a call which need not be reported. No file can have it.
pub(crate) const UNREPORTED: c_long = -0x746f_6b69;
/// The variable that lists folders, separated by colons: `+` and a watched one, or `-` and an
/// ignored one.
pub(crate) const FOLDERS_VARIABLE: &CStr = c"TOKI_TRACE_FOLDERS";

pub(crate) const OPENAT: c_long = number(257, 56);
pub(crate) const OPENAT2: c_long = 437;
pub(crate) const FSTATAT: c_long = number(262, 79);
pub(crate) const STATX: c_long = number(332, 291);
pub(crate) const FACCESSAT: c_long = number(269, 48);
pub(crate) const UNLINKAT: c_long = number(263, 35);
pub(crate) const LINKAT: c_long = number(265, 37);
const CLOSE: c_long = number(3, 57);

const AT_FDCWD: c_int = -100;
const AT_SYMLINK_NOFOLLOW: c_long = 0x100;
const O_PATH_AND_CLOEXEC: u64 = 0o1200_0000;
const RESOLVE_NO_SYMLINKS: u64 = 4;
const ENOENT: c_int = 2;
const ENOSYS: c_int = 38;
const PATH_MAX: usize = 4096;
const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;
const NONE: c_long = 0;

const fn number(x86_64: c_long, aarch64: c_long) -> c_long {
    if cfg!(target_arch = "x86_64") { x86_64 } else { aarch64 }
}

type Path = *const c_char;
type Realpath = unsafe extern "C" fn(Path, *mut c_char) -> *mut c_char;
type CheckedRealpath = unsafe extern "C" fn(Path, *mut c_char, usize) -> *mut c_char;
type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
    fn getenv(name: *const c_char) -> *mut c_char;
    fn strdup(text: *const c_char) -> *mut c_char;
    fn strcpy(to: *mut c_char, text: *const c_char) -> *mut c_char;
    safe fn __errno_location() -> *mut c_int;
    #[cfg(preload)]
    fn __realpath_chk(path: Path, resolved: *mut c_char, size: usize) -> *mut c_char;
    #[cfg(preload)]
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

// The two ways to reach the C library's own `realpath`. Before 2.34 glibc lacked the first, and musl
// lacks the second, so both symbols are weak. The second is a last resort, since a layer that
// imitates glibc may implement it with `realpath`, which is then this library's.
#[cfg(preload)]
core::arch::global_asm!(".weak __realpath_chk", ".weak dlsym");
#[cfg(preload)]
static WEAK: (Option<Dlsym>, Option<CheckedRealpath>) = (Some(dlsym), Some(__realpath_chk));
#[cfg(not(preload))]
static WEAK: (Option<Dlsym>, Option<CheckedRealpath>) = (None, None);

/// The value of [`FOLDERS_VARIABLE`]. While it is null, every call is reported.
static FOLDERS: AtomicPtr<c_char> = AtomicPtr::new(ptr::null_mut());

#[cfg_attr(preload, used, unsafe(link_section = ".init_array"))]
static ON_LOAD: extern "C" fn() = read_folders;

extern "C" fn read_folders() {
    // SAFETY: this runs before the program has threads, and both functions get C strings.
    unsafe {
        let value = getenv(FOLDERS_VARIABLE.as_ptr());
        if !value.is_null() {
            FOLDERS.store(strdup(value), Relaxed);
        }
    }
}

#[cfg(preload)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    abort()
}

/// Where a path is, going by its text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Place {
    /// Below an ignored folder.
    Ignored,
    /// At or below a watched folder.
    Watched,
    Elsewhere,
}

/// Returns where a path is. Returns none unless it is absolute, with no empty name, `.` or `..`.
pub(crate) fn place_of(path: &[u8], folders: &[u8]) -> Option<Place> {
    let mut names = path.strip_prefix(b"/")?.split(|byte| *byte == b'/');
    if path.len() >= PATH_MAX || names.any(|name| matches!(name, b"" | b"." | b"..")) {
        return None;
    }
    let mut place = Place::Elsewhere;
    for entry in folders.split(|byte| *byte == b':') {
        let (sign, folder) = entry.split_first()?;
        match (sign, path.strip_prefix(folder)) {
            (b'-', Some([b'/', ..])) => return Some(Place::Ignored),
            (b'+', Some([] | [b'/', ..])) => place = Place::Watched,
            _ => {}
        }
    }
    Some(place)
}

/// Like [`place_of`], for a C string or null.
unsafe fn place(path: Path) -> Option<Place> {
    let folders = FOLDERS.load(Relaxed);
    if path.is_null() || folders.is_null() {
        return None;
    }
    // SAFETY: both are C strings.
    unsafe { place_of(CStr::from_ptr(path).to_bytes(), CStr::from_ptr(folders).to_bytes()) }
}

/// Returns whether an absolute path exists, if the kernel finds that out without meeting a link.
unsafe fn exists_without_links(path: Path) -> Option<bool> {
    let how = [O_PATH_AND_CLOEXEC, 0, RESOLVE_NO_SYMLINKS];
    // SAFETY: the kernel only reads `path` and `how`, and the descriptor is this function's own.
    unsafe {
        let before = *__errno_location();
        let opened = syscall(OPENAT2, UNREPORTED, path, &raw const how, size_of_val(&how));
        if opened >= 0 {
            syscall(CLOSE, opened);
            return Some(true);
        }
        (__errno_location().replace(before) == ENOENT).then_some(false)
    }
}

/// Returns the descriptor to pass with a path, in place of the caller's `folder`.
unsafe fn folder_for(folder: c_int, path: Path) -> c_long {
    // SAFETY: `path` is a C string or null, and a null one has no place.
    let is_unreported = unsafe {
        match place(path) {
            Some(Place::Ignored) => true,
            Some(Place::Elsewhere) => exists_without_links(path).is_some(),
            Some(Place::Watched) | None => false,
        }
    };
    if is_unreported { UNREPORTED } else { folder.into() }
}

/// Defines functions that each make one system call, whose first two arguments are a folder's
/// descriptor and a path.
macro_rules! replace {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) = $number:ident($folder:expr, $path:expr $(, $rest:expr)*);)*) => {$(
        #[cfg_attr(preload, unsafe(no_mangle))]
        unsafe extern "C" fn $name($($parameter: $type),*) -> c_int {
            // SAFETY: the caller's arguments suit the C library's function, which makes this call.
            unsafe { syscall($number, folder_for($folder, $path), $path $(, $rest)*) as c_int }
        }
    )*};
}

// On both architectures `open` can take its optional mode as an ordinary parameter, and the C
// library's `struct stat` is the kernel's.
replace! {
    fn open(path: Path, flags: c_int, mode: c_int) = OPENAT(AT_FDCWD, path, flags, mode);
    fn open64(path: Path, flags: c_int, mode: c_int) = OPENAT(AT_FDCWD, path, flags, mode);
    fn stat(path: Path, to: *mut c_void) = FSTATAT(AT_FDCWD, path, to, NONE);
    fn stat64(path: Path, to: *mut c_void) = FSTATAT(AT_FDCWD, path, to, NONE);
    fn lstat(path: Path, to: *mut c_void) = FSTATAT(AT_FDCWD, path, to, AT_SYMLINK_NOFOLLOW);
    fn lstat64(path: Path, to: *mut c_void) = FSTATAT(AT_FDCWD, path, to, AT_SYMLINK_NOFOLLOW);
    fn access(path: Path, mode: c_int) = FACCESSAT(AT_FDCWD, path, mode);
    fn unlink(path: Path) = UNLINKAT(AT_FDCWD, path, NONE);
    fn statx(folder: c_int, path: Path, flags: c_int, mask: c_int, to: *mut c_void) =
        STATX(folder, path, flags, mask, to);
}

#[cfg_attr(preload, unsafe(no_mangle))]
unsafe extern "C" fn linkat(
    from_folder: c_int,
    from: Path,
    to_folder: c_int,
    to: Path,
    flags: c_int,
) -> c_int {
    // SAFETY: the caller's arguments suit the C library's function, which makes this call.
    unsafe {
        let is_unreported = folder_for(to_folder, to) == UNREPORTED;
        let folder = if is_unreported { folder_for(from_folder, from) } else { from_folder.into() };
        syscall(LINKAT, folder, from, to_folder, to, flags) as c_int
    }
}

/// The C library's `realpath` makes a call for each name in the path. A path that has no link is
/// missing or is its own result, so this reports it at most once.
#[cfg_attr(preload, unsafe(no_mangle))]
unsafe extern "C" fn realpath(path: Path, resolved: *mut c_char) -> *mut c_char {
    // SAFETY: `path` is a C string or null, and `resolved` is null or has room for `PATH_MAX` bytes,
    // which a path with a place does not exceed.
    unsafe {
        if let Some(place) = place(path)
            && let Some(exists) = exists_without_links(path)
            // After a failure glibc leaves the path's start in the buffer, up to the missing name.
            && (exists || resolved.is_null() || place == Place::Ignored)
        {
            if place == Place::Watched {
                syscall(FACCESSAT, AT_FDCWD, path, NONE);
            }
            if !resolved.is_null() {
                strcpy(resolved, path);
            }
            if !exists {
                *__errno_location() = ENOENT;
                return ptr::null_mut();
            }
            return if resolved.is_null() { strdup(path) } else { resolved };
        }
        next_realpath(path, resolved)
    }
}

/// Calls the C library's own `realpath`.
unsafe fn next_realpath(path: Path, resolved: *mut c_char) -> *mut c_char {
    // SAFETY: as for `realpath`, and `buffer` has room for `PATH_MAX` bytes.
    unsafe {
        // The compiler would otherwise take a function's address never to be null.
        let (dlsym, checked) = ptr::read_volatile(&raw const WEAK);
        let next = dlsym.map_or(ptr::null_mut(), |dlsym| dlsym(RTLD_NEXT, c"realpath".as_ptr()));
        let Some(next) = mem::transmute::<*mut c_void, Option<Realpath>>(next) else {
            if let Some(checked) = checked {
                return checked(path, resolved, PATH_MAX);
            }
            *__errno_location() = ENOSYS;
            return ptr::null_mut();
        };
        if !resolved.is_null() {
            return next(path, resolved);
        }
        // Before glibc 2.36, `dlsym` finds an old version of the function, which needs a buffer.
        let mut buffer = MaybeUninit::<[c_char; PATH_MAX]>::uninit();
        let found = next(path, buffer.as_mut_ptr().cast());
        if found.is_null() { found } else { strdup(found) }
    }
}
