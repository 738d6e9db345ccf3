//! Finds a path of the worker's that a program may open, as one from `env!("CARGO_MANIFEST_DIR")`.

use memchr::memmem;

/// Whether a program has a path below `root`. Those that only debuggers and panics use do not count.
pub(super) fn has_path_below(program: &[u8], root: &str) -> bool {
    let loaded = loaded_part_of_elf(program);
    let bytes = loaded.unwrap_or(program);
    memmem::find_iter(bytes, root).any(|at| {
        let length = bytes[at..].iter().take(4096).take_while(|it| it.is_ascii_graphic()).count();
        let rest =
            String::from_utf8_lossy(bytes.get(at + root.len()..at + length).unwrap_or_default());
        // Other formats keep debug information in Cargo's output folder, and name those files.
        let is_for_debugger = loaded.is_none()
            && (rest.contains(".o") || rest.contains(".rlib") || rest.contains(".pdb"));
        !is_for_debugger && !rest.ends_with(".rs")
    })
}

/// Returns the start of a 64-bit, little-endian ELF file, as far as its segments go. Debug
/// information lies after that.
fn loaded_part_of_elf(program: &[u8]) -> Option<&[u8]> {
    program.strip_prefix(b"\x7fELF\x02\x01")?;
    let number = |at: usize, length: usize| {
        let bytes = program.get(at..at.checked_add(length)?)?;
        Some(bytes.iter().rev().fold(0_usize, |number, byte| number << 8 | usize::from(*byte)))
    };
    let (table, entry_size, count) = (number(0x20, 8)?, number(0x36, 2)?, number(0x38, 2)?);
    let end_of_segment = |index: usize| {
        let entry = table.checked_add(index * entry_size)?;
        let (offset, size) =
            (number(entry.checked_add(8)?, 8)?, number(entry.checked_add(0x20)?, 8)?);
        offset.checked_add(size)
    };
    program.get(..(0..count).filter_map(end_of_segment).max()?)
}
