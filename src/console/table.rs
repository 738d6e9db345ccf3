//! Aligns text in columns, and wraps rows that are wider than the terminal. Nothing is truncated.

use std::{io, mem};

use super::plain;

/// The number of spaces between columns.
const GAP: usize = 2;
/// The narrowest that the last column is wrapped to. With less room, it moves to the next line.
const MIN_LAST_WIDTH: usize = 20;

/// Formats rows for the width of stdout's terminal. If stdout is not one, each row is one line.
pub(crate) fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let terminal = terminal_size::terminal_size_of(io::stdout());
    lay_out(rows, terminal.map_or(usize::MAX, |(width, _)| width.0.into()))
}

/// Formats rows to fit in `max_width` characters where possible.
fn lay_out<const N: usize>(
    rows: impl IntoIterator<Item = [String; N]>,
    max_width: usize,
) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| plain(&cell))).collect();
    // Where each column starts, and whether that is on a new line.
    let mut next_start = 0;
    let columns: [(usize, bool); N] = std::array::from_fn(|at| {
        let width = rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
        let needed = if at + 1 == N { width.min(MIN_LAST_WIDTH) } else { width };
        let wraps = at > 0 && next_start + needed > max_width;
        let start = if wraps { GAP } else { next_start };
        next_start = start + width + GAP;
        (start, wraps)
    });

    let mut lines = Vec::new();
    for row in &rows {
        let mut line = String::new();
        for (cell, (start, wraps)) in row.iter().zip(columns) {
            if wraps {
                lines.push(mem::take(&mut line));
            }
            for word in cell.split_inclusive(' ') {
                let used = line.chars().count();
                if used > start && used + word.trim_end().chars().count() > max_width {
                    lines.push(mem::take(&mut line));
                }
                line = format!("{line:start$}{word}");
            }
        }
        lines.push(line);
    }
    lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrow_terminal_gets_every_word_in_its_column() {
        let rows = [["ID", "STATE", "COMMAND"], ["req-1", "ok", "cargo test --workspace --locked"]];
        let within = |max_width| lay_out(rows.map(|row| row.map(String::from)), max_width);
        assert_eq!(
            within(80),
            "ID     STATE  COMMAND\nreq-1  ok     cargo test --workspace --locked"
        );
        assert_eq!(
            within(40),
            "ID     STATE  COMMAND\nreq-1  ok     cargo test --workspace\n              --locked"
        );
        assert_eq!(
            within(24),
            "ID     STATE\n  COMMAND\nreq-1  ok\n  cargo test --workspace\n  --locked"
        );
    }
}
