//! Job Objects that no process can leave, and that kill their processes when closed.

use std::{
    fmt, io, mem,
    os::windows::io::{AsRawHandle, OwnedHandle},
    process::Child,
    ptr,
    time::Duration,
};

use windows_sys::Win32::{
    Foundation::{ERROR_MORE_DATA, FALSE, HANDLE, WAIT_TIMEOUT},
    System::{
        JobObjects::{
            AssignProcessToJobObject, CreateJobObjectW, IsProcessInJob,
            JOB_OBJECT_LIMIT_BREAKAWAY_OK, JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
            JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_BASIC_ACCOUNTING_INFORMATION,
            JOBOBJECT_BASIC_AND_IO_ACCOUNTING_INFORMATION, JOBOBJECT_BASIC_PROCESS_ID_LIST,
            JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectBasicProcessIdList, OpenJobObjectW,
            QueryInformationJobObject, TerminateJobObject,
        },
        SystemServices::{JOB_OBJECT_QUERY, JOB_OBJECT_TERMINATE},
        Threading::{
            GetCurrentProcess, INFINITE, OpenProcess, PROCESS_QUERY_INFORMATION,
            PROCESS_SYNCHRONIZE, WaitForSingleObject,
        },
    },
};

use super::{check, information::JobInformation, own_handle};
use crate::{Figure, Scope, Usage};

/// The exit code of a killed process.
const KILLED: u32 = 1;

/// The random number in a job's name, by which the job can be opened again. It is saved as the line
/// `job NUMBER` in the process record, the file that lists what to kill after a crash.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Selector(u64);

impl Selector {
    pub(crate) fn parse(line: &str) -> Option<Self> {
        line.strip_prefix("job ")?.parse().ok().map(Self)
    }

    /// Returns the job's name.
    pub(super) fn name(self) -> String {
        format!("toki-{}", self.0)
    }

    /// Returns the job's name in UTF-16, ending with a NUL.
    fn wide_name(self) -> Vec<u16> {
        self.name().encode_utf16().chain([0]).collect()
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "job {}", self.0)
    }
}

/// Kills the processes of the named jobs, and returns their number. A job lasts only as long as its
/// supervisor, so this finds only one whose supervisor has not yet killed it.
pub(crate) fn kill_matching(selectors: Vec<Selector>) -> io::Result<u32> {
    let jobs = selectors.into_iter().filter_map(Job::open);
    jobs.map(|job| Ok(job.kill_all()?.len() as u32)).sum()
}

/// Returns whether the job that this process is in, if any, lets a new process leave it.
pub(super) fn may_break_away() -> bool {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION::query(ptr::null_mut()).is_ok_and(|limits| {
        limits.BasicLimitInformation.LimitFlags & JOB_OBJECT_LIMIT_BREAKAWAY_OK != 0
    })
}

/// An open Job Object.
pub(super) struct Job(OwnedHandle);

impl Job {
    /// Creates a job with a random name, and returns it with the selector that finds it again.
    pub(super) fn create() -> io::Result<(Self, Selector)> {
        let selector = Selector(getrandom::u64()?);
        // SAFETY: the name ends with a NUL.
        let job = Self(unsafe {
            own_handle(CreateJobObjectW(ptr::null(), selector.wide_name().as_ptr()))
        }?);
        Self::basic_limits().apply_to(job.raw())?;
        Ok((job, selector))
    }

    /// Returns the settings that every job created here has.
    pub(super) fn basic_limits() -> JOBOBJECT_EXTENDED_LIMIT_INFORMATION {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        // The second flag keeps a crashed process from waiting on a dialogue box that nobody sees.
        limits.BasicLimitInformation.LimitFlags =
            JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
        limits
    }

    fn open(selector: Selector) -> Option<Self> {
        let access = JOB_OBJECT_QUERY | JOB_OBJECT_TERMINATE;
        // SAFETY: the name ends with a NUL.
        unsafe { own_handle(OpenJobObjectW(access, FALSE, selector.wide_name().as_ptr())) }
            .ok()
            .map(Self)
    }

    /// Moves this process into the job, so that every process that it starts is created inside the
    /// job and is killed when this one ends.
    pub(super) fn enter(self) -> io::Result<()> {
        // SAFETY: both handles are open.
        check(unsafe { AssignProcessToJobObject(self.raw(), GetCurrentProcess()) })?;
        // Closing it would now kill this process too.
        mem::forget(self);
        Ok(())
    }

    /// Adds a child process to the job.
    pub(super) fn adopt(&self, child: &Child) -> io::Result<()> {
        // SAFETY: both handles are open.
        check(unsafe { AssignProcessToJobObject(self.raw(), child.as_raw_handle()) })
    }

    /// Kills the job's processes, waits until they are gone, and returns their pids.
    pub(super) fn kill_all(&self) -> io::Result<Vec<u32>> {
        let mut killed = Vec::new();
        loop {
            let members = self.members()?;
            // SAFETY: the handle is open.
            check(unsafe { TerminateJobObject(self.raw(), KILLED) })?;
            if members.is_empty() {
                return Ok(killed);
            }
            for (pid, process) in members {
                wait(&process, INFINITE);
                killed.push(pid);
            }
        }
    }

    pub(super) fn usage(&self, wall: Duration) -> Usage {
        let job = self.raw();
        let peak_memory = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::query(job).ok();
        let peak_memory = peak_memory.map(|limits| limits.PeakJobMemoryUsed as u64);
        // Every process uses memory, so a zero means that this system keeps no statistics.
        let peak_memory = peak_memory.filter(|bytes| *bytes > 0);
        let times = peak_memory.and(JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::query(job).ok());
        let io = peak_memory.and(JOBOBJECT_BASIC_AND_IO_ACCOUNTING_INFORMATION::query(job).ok());

        let ticks = times.map(|times| (times.TotalUserTime + times.TotalKernelTime) as u64);
        let bytes = |bytes| Figure::complete(bytes, Scope::Tree);
        Usage {
            wall: Figure::complete(wall, Scope::MainProcess),
            cpu: ticks.map(|it| Figure::complete(Duration::from_micros(it / 10), Scope::Tree)),
            peak_memory: peak_memory.map(bytes),
            read_bytes: io.map(|io| bytes(io.IoInfo.ReadTransferCount)),
            written_bytes: io.map(|io| bytes(io.IoInfo.WriteTransferCount)),
        }
    }

    /// Returns the pid and a handle of each live process in the job.
    fn members(&self) -> io::Result<Vec<(u32, OwnedHandle)>> {
        Ok(self.pids()?.into_iter().filter_map(|pid| Some((pid, self.member(pid)?))).collect())
    }

    /// Opens the process with this pid, if it is alive and still in the job.
    fn member(&self, pid: u32) -> Option<OwnedHandle> {
        let access = PROCESS_QUERY_INFORMATION | PROCESS_SYNCHRONIZE;
        // SAFETY: any pid may be asked for.
        let process = unsafe { own_handle(OpenProcess(access, FALSE, pid)) }.ok()?;
        // The pid may have been reused since it was listed.
        let mut inside = FALSE;
        // SAFETY: both handles are open.
        unsafe { IsProcessInJob(process.as_raw_handle(), self.raw(), &mut inside) };
        (inside != FALSE && !wait(&process, 0)).then_some(process)
    }

    fn pids(&self) -> io::Result<Vec<u32>> {
        type List = JOBOBJECT_BASIC_PROCESS_ID_LIST;
        const HEADER: usize = mem::offset_of!(List, ProcessIdList) / size_of::<usize>();

        let mut words = vec![0_usize; 256];
        loop {
            let (class, size) = (JobObjectBasicProcessIdList, size_of_val(&words[..]) as u32);
            let list = words.as_mut_ptr().cast::<List>();
            // SAFETY: the buffer is aligned for the class's structure, and holds `size` bytes.
            let (listed, count) = unsafe {
                let listed = QueryInformationJobObject(
                    self.raw(),
                    class,
                    list.cast(),
                    size,
                    ptr::null_mut(),
                );
                (check(listed), (*list).NumberOfProcessIdsInList as usize)
            };
            match listed {
                Ok(()) => {
                    return Ok(words[HEADER..][..count].iter().map(|pid| *pid as u32).collect());
                }
                Err(error) if error.raw_os_error() == Some(ERROR_MORE_DATA.cast_signed()) => {
                    words.resize(words.len() * 4, 0);
                }
                Err(error) => return Err(error),
            }
        }
    }

    pub(super) fn raw(&self) -> HANDLE {
        self.0.as_raw_handle()
    }
}

/// Waits for a process to end, and returns whether it did so in time.
fn wait(process: &OwnedHandle, milliseconds: u32) -> bool {
    // SAFETY: the handle is open.
    unsafe { WaitForSingleObject(process.as_raw_handle(), milliseconds) != WAIT_TIMEOUT }
}
