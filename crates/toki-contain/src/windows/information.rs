//! The structures by which a job is set up and questioned, each tied to its class.

use std::{io, ptr};

use windows_sys::Win32::{
    Foundation::HANDLE,
    System::JobObjects::{
        JOBOBJECT_ASSOCIATE_COMPLETION_PORT, JOBOBJECT_BASIC_ACCOUNTING_INFORMATION,
        JOBOBJECT_BASIC_AND_IO_ACCOUNTING_INFORMATION, JOBOBJECT_CPU_RATE_CONTROL_INFORMATION,
        JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JOBOBJECTINFOCLASS,
        JobObjectAssociateCompletionPortInformation, JobObjectBasicAccountingInformation,
        JobObjectBasicAndIoAccountingInformation, JobObjectCpuRateControlInformation,
        JobObjectExtendedLimitInformation, QueryInformationJobObject, SetInformationJobObject,
    },
};

use super::check;

/// Only for structures that are valid whatever their bytes.
pub(super) trait Information: Default {
    const CLASS: JOBOBJECTINFOCLASS;

    /// Null stands for the job that this process is in.
    fn of(job: HANDLE) -> io::Result<Self> {
        let mut answer = Self::default();
        let (buffer, size) = ((&raw mut answer).cast(), size_of::<Self>() as u32);
        // SAFETY: the buffer holds `size` bytes.
        check(unsafe {
            QueryInformationJobObject(job, Self::CLASS, buffer, size, ptr::null_mut())
        })?;
        Ok(answer)
    }

    fn give(&self, job: HANDLE) -> io::Result<()> {
        let (buffer, size) = (ptr::from_ref(self).cast(), size_of::<Self>() as u32);
        // SAFETY: the buffer holds `size` bytes.
        check(unsafe { SetInformationJobObject(job, Self::CLASS, buffer, size) })
    }
}

impl Information for JOBOBJECT_ASSOCIATE_COMPLETION_PORT {
    const CLASS: JOBOBJECTINFOCLASS = JobObjectAssociateCompletionPortInformation;
}

impl Information for JOBOBJECT_BASIC_ACCOUNTING_INFORMATION {
    const CLASS: JOBOBJECTINFOCLASS = JobObjectBasicAccountingInformation;
}

impl Information for JOBOBJECT_BASIC_AND_IO_ACCOUNTING_INFORMATION {
    const CLASS: JOBOBJECTINFOCLASS = JobObjectBasicAndIoAccountingInformation;
}

impl Information for JOBOBJECT_CPU_RATE_CONTROL_INFORMATION {
    const CLASS: JOBOBJECTINFOCLASS = JobObjectCpuRateControlInformation;
}

impl Information for JOBOBJECT_EXTENDED_LIMIT_INFORMATION {
    const CLASS: JOBOBJECTINFOCLASS = JobObjectExtendedLimitInformation;
}
