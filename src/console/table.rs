//! Lines up columns of text, and folds them for a terminal that is too narrow. Nothing is cut off.

use std::{io, mem};

use super::plain;

const GAP: usize = 2;
/// The last column would rather start a line of its own than be wrapped narrower than this.
const NARROWEST: usize = 20;

pub(crate) fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let terminal = terminal_size::terminal_size_of(io::stdout());
    lay_out(rows, terminal.map_or(usize::MAX, |(width, _)| width.0.into()))
}

fn lay_out<const N: usize>(rows: impl IntoIterator<Item = [String; N]>, room: usize) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| plain(&cell))).collect();
    // Where each column starts, and whether that is on a new line.
    let mut free = 0;
    let places: [(usize, bool); N] = std::array::from_fn(|at| {
        let width = rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
        let needed = if at + 1 == N { width.min(NARROWEST) } else { width };
        let folds = at > 0 && free + needed > room;
        let start = if folds { GAP } else { free };
        free = start + width + GAP;
        (start, folds)
    });

    let mut lines = Vec::new();
    for row in &rows {
        let mut line = String::new();
        for (cell, (start, folds)) in row.iter().zip(places) {
            if folds {
                lines.push(mem::take(&mut line));
            }
            for word in cell.split_inclusive(' ') {
                let used = line.chars().count();
                if used > start && used + word.trim_end().chars().count() > room {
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
        let within = |room| lay_out(rows.map(|row| row.map(String::from)), room);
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
