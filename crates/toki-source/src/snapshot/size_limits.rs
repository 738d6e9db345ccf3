//! Counts a source's files and bytes, so that one that is too large is refused before it is read.

use std::collections::HashMap;

use bstr::{BString, ByteSlice};
use toki_model::{Code, Problem, Result};

use super::options::SnapshotOptions;

/// The running totals of a source's files and bytes, and their limits.
pub(super) struct SizeLimits {
    limit: Amount,
    total: Amount,
    /// The totals by top-level file or folder, so that an error can name the largest.
    parts: HashMap<BString, Amount>,
}

#[derive(Clone, Copy, Default)]
struct Amount {
    files: u64,
    bytes: u64,
}

impl SizeLimits {
    pub(super) fn new(options: &SnapshotOptions) -> Self {
        let limit = Amount { files: options.max_files, bytes: options.max_bytes };
        Self { limit, total: Amount::default(), parts: HashMap::new() }
    }

    /// Counts one file, and fails if that passes a limit. `path` is relative to the repository's
    /// root.
    pub(super) fn count_file(&mut self, path: &[u8], bytes: u64) -> Result<()> {
        let prefix_length = path.chunks(3).take_while(|part| part == b"../").count() * 3;
        let end =
            path[prefix_length..].find_byte(b'/').map_or(path.len(), |end| prefix_length + end + 1);
        for amount in [&mut self.total, self.parts.entry(path[..end].into()).or_default()] {
            amount.files += 1;
            amount.bytes = amount.bytes.saturating_add(bytes);
        }
        self.check("files", |amount| amount.files)?;
        self.check("bytes", |amount| amount.bytes)
    }

    /// Counts many files at once, and returns true, if they fit. Otherwise it counts nothing, and
    /// the caller should count them one by one to get the error.
    #[cfg(unix)]
    pub(super) fn try_count_files(&mut self, files: u64, bytes: u64) -> bool {
        let total = Amount { files: self.total.files + files, bytes: self.total.bytes + bytes };
        let fits = total.files <= self.limit.files && total.bytes <= self.limit.bytes;
        if fits {
            self.total = total;
        }
        fits
    }

    fn check(&self, unit: &str, measure: fn(&Amount) -> u64) -> Result<()> {
        let limit = measure(&self.limit);
        if measure(&self.total) <= limit {
            return Ok(());
        }
        let largest = self.parts.iter().map(|(part, amount)| (measure(amount), part)).max();
        let detail = largest.map(|(amount, part)| format!("\n{part} holds at least {amount}"));
        Err(Problem::new(
            Code::SourceTooLarge,
            format!("the source has more than {limit} {unit}{}", detail.unwrap_or_default()),
            "list what the build does not need in .gitignore, or raise the limit",
        ))
    }
}
