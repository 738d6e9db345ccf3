//! Renders what a test or a build script printed, starting with why it failed.

use anstyle::Style;
use maud::{Markup, html};
use toki_model::abridge_output;

use super::{
    ansi::{self, StyledLine},
    format,
};

/// The most bytes of one output on a page. The log has the rest.
const MAX_BYTES: usize = 16 << 10;
/// The most lines from one panic to the next for which the first is taken to have caused the
/// second, as a thread's panic causes that of the test that joins it.
const MAX_LINES_BETWEEN_PANICS: usize = 10;

/// Renders a program's output, with its terminal colours. If it holds a panic, that comes first,
/// and the lines before it are behind a click.
pub(crate) fn panic_first(text: &str) -> Markup {
    let text = abridge_output(text.trim_matches('\n'), MAX_BYTES);
    let lines = ansi::lines(Style::new(), text.as_bytes());
    let (before, failure) = lines.split_at(failure_line(&text).min(lines.len()));
    html! {
        (terminal(failure))
        @if !before.is_empty() {
            details.earlier {
                summary { (format::count(before.len(), "earlier line")) }
                (terminal(before))
            }
        }
    }
}

fn terminal(lines: &[StyledLine]) -> Markup {
    html! { pre.terminal tabindex="0" { @for line in lines { (line) "\n" } } }
}

/// Returns the index of the line at which the final panic, or else the `Err` that `main` or a test
/// returned, starts. Returns 0 if there is neither.
fn failure_line(text: &str) -> usize {
    let lines_where = |is_start: fn(&str) -> bool| -> Vec<usize> {
        text.lines().enumerate().filter(|(_, line)| is_start(line)).map(|it| it.0).collect()
    };
    let panics = lines_where(|line| line.contains("thread '") && line.contains(" panicked at "));
    match panics.chunk_by(|a, b| b - a <= MAX_LINES_BETWEEN_PANICS).next_back() {
        Some(related) => related[0],
        None => lines_where(|line| line.starts_with("Error: ")).pop().unwrap_or(0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_starts_at_its_panic_or_at_the_panic_that_caused_it() {
        let noise = "noise\n".repeat(16);
        let panic = "thread 't' (7) panicked at src/lib.rs:3:5:\nboom\n";
        assert_eq!(failure_line(&noise), 0);
        assert_eq!(failure_line(&format!("{noise}{panic}")), 16);
        assert_eq!(failure_line(&format!("{noise}{panic}\n{panic}")), 16);
        assert_eq!(failure_line(&format!("{panic}{noise}{panic}")), 18);
        assert_eq!(failure_line(&format!("{noise}Error: NotFound\n")), 16);
        assert_eq!(failure_line(&format!("Error: logged\n{panic}")), 1);
    }
}
