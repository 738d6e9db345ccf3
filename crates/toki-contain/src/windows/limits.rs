//! Sets a job's limits, reads each one back, and detects when the job runs out of memory.

use std::{
    io,
    os::windows::io::{AsRawHandle, OwnedHandle},
    ptr,
    sync::Arc,
    thread::{self, JoinHandle},
};

use windows_sys::Win32::{
    Foundation::INVALID_HANDLE_VALUE,
    System::{
        IO::{CreateIoCompletionPort, GetQueuedCompletionStatus, PostQueuedCompletionStatus},
        JobObjects::{
            JOB_OBJECT_CPU_RATE_CONTROL_ENABLE, JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP,
            JOB_OBJECT_LIMIT_JOB_MEMORY, JOBOBJECT_ASSOCIATE_COMPLETION_PORT,
            JOBOBJECT_CPU_RATE_CONTROL_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
        },
        SystemServices::JOB_OBJECT_MSG_JOB_MEMORY_LIMIT,
        Threading::{ALL_PROCESSOR_GROUPS, GetActiveProcessorCount, INFINITE},
    },
};

use super::{check, information::JobInformation, job::Job, own_handle};
use crate::{Boundary, Enforceable, Limits, support::SystemSupport};

/// The CPU rate that stands for all of the machine's processors together.
const WHOLE_MACHINE: u64 = 10_000;

pub(crate) fn establish() -> SystemSupport {
    let enforceable = Enforceable::probe(|limits| Job::create()?.0.limit(limits));
    let shortfall = if enforceable.cpu && enforceable.memory {
        "a Job Object cannot count threads"
    } else {
        "a Job Object cannot count threads, and this system does not keep all its other limits"
    };
    let shortfall = shortfall.into();
    SystemSupport { boundary: Boundary::JobObject, enforceable, shortfall, delegated_cgroup: None }
}

impl Job {
    /// Applies the limits, and returns them as read back, which may be rounded.
    pub(super) fn limit(&self, limits: Limits) -> io::Result<Limits> {
        if limits.tasks.is_some() {
            return Err(not_enforced("task"));
        }
        Ok(Limits {
            cpu_millis: limits.cpu_millis.map(|millis| self.limit_cpu(millis)).transpose()?,
            memory_bytes: limits.memory_bytes.map(|bytes| self.limit_memory(bytes)).transpose()?,
            tasks: None,
        })
    }

    fn limit_cpu(&self, millis: u32) -> io::Result<u32> {
        const CAPPED: u32 =
            JOB_OBJECT_CPU_RATE_CONTROL_ENABLE | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP;
        // SAFETY: the call has no conditions.
        let processors = unsafe { GetActiveProcessorCount(ALL_PROCESSOR_GROUPS) }.max(1);
        let machine_millis = u64::from(processors) * 1000;
        let rate = (u64::from(millis) * WHOLE_MACHINE / machine_millis).clamp(1, WHOLE_MACHINE);
        let mut control =
            JOBOBJECT_CPU_RATE_CONTROL_INFORMATION { ControlFlags: CAPPED, ..Default::default() };
        control.Anonymous.CpuRate = rate as u32;
        control.apply_to(self.raw())?;

        let applied = JOBOBJECT_CPU_RATE_CONTROL_INFORMATION::query(self.raw())?;
        // SAFETY: every member of the union is a plain number.
        if applied.ControlFlags != CAPPED || u64::from(unsafe { applied.Anonymous.CpuRate }) != rate
        {
            return Err(not_enforced("CPU"));
        }
        Ok((rate * machine_millis).div_ceil(WHOLE_MACHINE) as u32)
    }

    fn limit_memory(&self, bytes: u64) -> io::Result<u64> {
        let mut limits = Self::basic_limits();
        limits.BasicLimitInformation.LimitFlags |= JOB_OBJECT_LIMIT_JOB_MEMORY;
        limits.JobMemoryLimit = usize::try_from(bytes).unwrap_or(usize::MAX);
        limits.apply_to(self.raw())?;

        let applied = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::query(self.raw())?;
        let in_force = applied.BasicLimitInformation.LimitFlags & JOB_OBJECT_LIMIT_JOB_MEMORY != 0;
        let bytes = applied.JobMemoryLimit as u64;
        if in_force && bytes > 0 { Ok(bytes) } else { Err(not_enforced("memory")) }
    }
}

fn not_enforced(name: &str) -> io::Error {
    io::Error::other(format!("the system does not keep a {name} limit for a Job Object"))
}

/// A thread that waits for a job to reach its memory limit. Windows only fails the allocation,
/// which would otherwise look like a failure of the command itself.
pub(super) struct MemoryWatcher {
    port: Arc<OwnedHandle>,
    listener: JoinHandle<bool>,
}

impl MemoryWatcher {
    /// The message that stops the thread. No job notification has this number.
    const STOP: u32 = u32::MAX;

    /// Starts watching `job`, and calls `on_limit` if it reaches its limit.
    pub(super) fn start(job: &Job, on_limit: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        // SAFETY: with no file, the call makes a new port.
        let port = unsafe {
            own_handle(CreateIoCompletionPort(INVALID_HANDLE_VALUE, ptr::null_mut(), 0, 1))
        }?;
        let association = JOBOBJECT_ASSOCIATE_COMPLETION_PORT {
            CompletionKey: ptr::null_mut(),
            CompletionPort: port.as_raw_handle(),
        };
        association.apply_to(job.raw())?;

        let port = Arc::new(port);
        let listener_port = Arc::clone(&port);
        let listener = thread::spawn(move || {
            loop {
                match next_message(&listener_port) {
                    Ok(JOB_OBJECT_MSG_JOB_MEMORY_LIMIT) => break,
                    Ok(Self::STOP) | Err(_) => return false,
                    Ok(_) => {}
                }
            }
            on_limit();
            true
        });
        Ok(Self { port, listener })
    }

    /// Stops the thread, and returns whether the limit was reached. Queued notifications are read
    /// first, since a command may exit on a failed allocation before its notification is seen.
    pub(super) fn finish(self) -> io::Result<bool> {
        let port = self.port.as_raw_handle();
        // SAFETY: the handle is open, and the listener follows no pointer.
        check(unsafe { PostQueuedCompletionStatus(port, Self::STOP, 0, ptr::null()) })?;
        Ok(self.listener.join().expect("the listener does not panic"))
    }
}

fn next_message(port: &OwnedHandle) -> io::Result<u32> {
    let (port, mut message) = (port.as_raw_handle(), 0);
    // SAFETY: the handle is open, and each pointer is to a value that outlives the call.
    check(unsafe {
        GetQueuedCompletionStatus(port, &mut message, &mut 0, &mut ptr::null_mut(), INFINITE)
    })?;
    Ok(message)
}
