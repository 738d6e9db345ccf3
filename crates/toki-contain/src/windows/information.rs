//! Typed access to `QueryInformationJobObject` and `SetInformationJobObject`.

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

/// A structure of job settings or statistics. Implement it only for structures that are valid
/// whatever their bytes.
pub(super) trait JobInformation: Default {
    /// The information class that selects this structure.
    const CLASS: JOBOBJECTINFOCLASS;

    /// Reads the structure from `job`. A null handle means the job that this process is in.
    fn query(job: HANDLE) -> io::Result<Self> {
        let mut answer = Self::default();
        let (buffer, size) = ((&raw mut answer).cast(), size_of::<Self>() as u32);
        // SAFETY: the buffer holds `size` bytes.
        check(unsafe {
            QueryInformationJobObject(job, Self::CLASS, buffer, size, ptr::null_mut())
        })?;
        Ok(answer)
    }

    /// Applies the structure to `job`.
    fn apply_to(&self, job: HANDLE) -> io::Result<()> {
        let (buffer, size) = (ptr::from_ref(self).cast(), size_of::<Self>() as u32);
        // SAFETY: the buffer holds `size` bytes.
        check(unsafe { SetInformationJobObject(job, Self::CLASS, buffer, size) })
    }
}

impl JobInformation for JOBOBJECT_ASSOCIATE_COMPLETION_PORT {
    const CLASS: JOBOBJECTINFOCLASS = JobObjectAssociateCompletionPortInformation;
}

impl JobInformation for JOBOBJECT_BASIC_ACCOUNTING_INFORMATION {
    const CLASS: JOBOBJECTINFOCLASS = JobObjectBasicAccountingInformation;
}

impl JobInformation for JOBOBJECT_BASIC_AND_IO_ACCOUNTING_INFORMATION {
    const CLASS: JOBOBJECTINFOCLASS = JobObjectBasicAndIoAccountingInformation;
}

impl JobInformation for JOBOBJECT_CPU_RATE_CONTROL_INFORMATION {
    const CLASS: JOBOBJECTINFOCLASS = JobObjectCpuRateControlInformation;
}

impl JobInformation for JOBOBJECT_EXTENDED_LIMIT_INFORMATION {
    const CLASS: JOBOBJECTINFOCLASS = JobObjectExtendedLimitInformation;
}
