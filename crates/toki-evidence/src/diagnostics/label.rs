//! Finds the label of a diagnostic's main span, which the compiler marks with carets.
//!
//! The label is beside the carets or, if other spans leave no room there, at the end of a vertical
//! line below the first caret.

/// The state of the search for the label.
#[derive(Default)]
pub(super) enum Label {
    #[default]
    Searching,
    /// The last line had carets from this column on, with this text beside them.
    Beside(usize, String),
    /// The last line continued a vertical line in this column.
    Below(usize),
    Found(String),
}

impl Label {
    /// Takes the next line after the diagnostic's place.
    pub(super) fn read(&mut self, line: &str) {
        let marks = line.trim_start().strip_prefix('|').unwrap_or_default();
        let from = |column| marks.chars().skip(column).collect::<String>();
        let starts_section =
            ["help: ", "note: ", "= "].iter().any(|start| line.trim_start().starts_with(start));
        *self = match std::mem::take(self) {
            Self::Beside(column, _) | Self::Below(column) if from(column).starts_with('|') => {
                Self::Below(column)
            }
            Self::Below(column) => Self::Found(first_label(&from(column))),
            Self::Beside(_, text) if !text.is_empty() => Self::Found(text),
            // A span of several lines has its label at its last caret.
            Self::Searching | Self::Beside(..) if !starts_section => Self::at_carets(marks),
            Self::Searching | Self::Beside(..) => Self::Found(String::new()),
            found @ Self::Found(_) => found,
        };
    }

    /// Returns the label, which is empty if there is none.
    pub(super) fn finish(self) -> String {
        match self {
            Self::Beside(_, text) | Self::Found(text) if !text.starts_with("help: ") => text,
            _ => String::new(),
        }
    }

    fn at_carets(marks: &str) -> Self {
        // A caret in another span's label is in backticks.
        let mut carets = marks.match_indices('^').map(|(at, _)| marks.split_at(at));
        let Some((before, rest)) = carets.find(|it| it.0.matches('`').count() % 2 == 0) else {
            return Self::Searching;
        };
        let (span, text) = rest.split_once(' ').unwrap_or((rest, ""));
        let is_its_own = span.ends_with('^') && !text.starts_with(['-', '^', '|']);
        Self::Beside(before.chars().count(), first_label(if is_its_own { text } else { "" }))
    }
}

/// Returns `text` up to the gap before the next span.
fn first_label(text: &str) -> String {
    text.split("  ").next().unwrap_or_default().trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_label_is_the_main_spans_wherever_it_is_drawn() {
        for (lines, expected) in [
            (&["| ^^ main"][..], "main"),
            (&["| -- other `a ^ b`   ^ main", "|"], "main"),
            (&["| ^ main   -- other"], "main"),
            (&["| --  ^^^ main", "| |", "| other"], "main"),
            (&["| ^^ -- other", "| |", "| main"], "main"),
            (&["| ^^--^", "| | |", "| | other", "| main"], "main"),
            (&["|  ____^", "6 | |  a ^ b", "| |_^ main"], "main"),
            (&["| ^-- other", "|"], ""),
            (&["| ^   -- other", "|"], ""),
            (&["| ^^", "|", "note: defined here", "| ^ of the note"], ""),
            (&["| ^ help: remove it"], ""),
        ] {
            let mut label = Label::default();
            for line in lines {
                label.read(line);
            }
            assert_eq!(label.finish(), expected, "{lines:#?}");
        }
    }
}
