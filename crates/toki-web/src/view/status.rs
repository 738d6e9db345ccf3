//! Status indicators: icons, tags and outcome counts. Each has a shape and a word as well as a
//! colour.

use maud::{Markup, Render, html};
use toki_model::{
    AggregateOutcome, Counts, Ending, FullSummary, QuarantineEntry, RequestState, TestOutcome,
    Verdict,
};

use super::format::{count, now, number, printable};

/// The category of a status, which decides its colour and icon.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tone {
    Good,
    Bad,
    /// Neither a pass nor a failure, such as an unknown outcome or a flaky test.
    Doubtful,
    Active,
    Waiting,
    Neutral,
}

impl Tone {
    /// Returns the CSS class.
    pub(crate) fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Bad => "bad",
            Self::Doubtful => "doubtful",
            Self::Active => "active",
            Self::Waiting => "waiting",
            Self::Neutral => "neutral",
        }
    }
}

impl From<TestOutcome> for Tone {
    fn from(outcome: TestOutcome) -> Self {
        match outcome {
            TestOutcome::Passed => Self::Good,
            TestOutcome::Failed => Self::Bad,
            TestOutcome::Missing => Self::Doubtful,
            TestOutcome::Skipped => Self::Neutral,
        }
    }
}

/// An inline SVG icon.
#[derive(Clone, Copy)]
pub(crate) enum Icon {
    Of(Tone),
    Download,
    Keyboard,
    Theme,
}

impl Render for Icon {
    fn render(&self) -> Markup {
        const RING: &str = "M8 1.5a6.5 6.5 0 1 0 0 13a6.5 6.5 0 1 0 0-13";
        let (outline, detail) = match self {
            Self::Of(Tone::Good) => (RING, "M5.2 8.2l2 2l3.6-4.2"),
            Self::Of(Tone::Bad) => (RING, "M5.8 5.8l4.4 4.4m0-4.4l-4.4 4.4"),
            Self::Of(Tone::Doubtful) => ("M8 2l6.5 11.5h-13z", "M8 6.5v3m0 2v.01"),
            Self::Of(Tone::Active) => ("", "M8 1.5a6.5 6.5 0 1 1-6.5 6.5"),
            Self::Of(Tone::Waiting) => (RING, "M8 4.8v3.4l2.2 1.3"),
            Self::Of(Tone::Neutral) => (RING, "M5.3 8h5.4"),
            Self::Download => ("", "M8 2v8M4.8 7L8 10.2L11.2 7M2.5 13.5h11"),
            Self::Keyboard => ("M1.5 3.5h13v9h-13z", "M4.5 6.5h.01M8 6.5h.01M11.5 6.5h.01M5 9.8h6"),
            Self::Theme => (RING, "M8 1.5v13M8 5l4.5-1.5M8 8.5l6.2-2M8 12l6-2"),
        };
        let tone = if let Self::Of(tone) = self { tone.class() } else { "" };
        html! {
            svg class={ "icon " (tone) } viewBox="0 0 16 16" aria-hidden="true" {
                path.outline d=(outline) {}
                path d=(detail) {}
            }
        }
    }
}

/// A status label: an icon and a word or two.
pub(crate) struct Status(pub(crate) Tone, pub(crate) String);

impl Status {
    /// Returns a request's status. It is good only if the command exited with 0 and its verdict is
    /// neither "no tests" nor "incomplete". A failure that a quarantine excuses is never good.
    pub(crate) fn of(summary: &FullSummary) -> Self {
        let result = &summary.result;
        let tone = match (summary.state, result.findings.verdict) {
            (RequestState::Queued, _) => Tone::Waiting,
            (RequestState::Running, _) => Tone::Active,
            (RequestState::Cancelled | RequestState::Expired, _) => Tone::Neutral,
            (RequestState::Indeterminate, _) => Tone::Doubtful,
            (_, Some(Verdict::NoTests | Verdict::Incomplete)) => Tone::Doubtful,
            _ if summary.details.excused => Tone::Doubtful,
            _ if summary.exit_status() == 0 => Tone::Good,
            _ => Tone::Bad,
        };
        let word = match (result.ending, result.findings.verdict) {
            (None, _) => state_name(summary.state).to_owned(),
            (Some(Ending::Exited), _) if result.artifacts_problem.is_some() => {
                "no artefacts".to_owned()
            }
            (Some(Ending::Exited), Some(verdict)) => verdict.to_string(),
            (Some(Ending::Exited), None) if tone == Tone::Good => "succeeded".to_owned(),
            (Some(Ending::Exited), None) => "failed".to_owned(),
            (Some(ending), _) => ending.to_string(),
        };
        let partial = if summary.details.partial { " (partial)" } else { "" };
        let excused = if summary.details.excused { " (quarantined)" } else { "" };
        Self(tone, word.replace('-', " ") + partial + excused)
    }
}

/// Returns a state's name for display. `failed` reads "errored", since it would be taken for a
/// failure of the user's code, which that state never is.
pub(crate) fn state_name(state: RequestState) -> &'static str {
    if state == RequestState::Failed { "errored" } else { state.as_str() }
}

impl Render for Status {
    fn render(&self) -> Markup {
        html! { span class={ "status " (self.0.class()) } { (Icon::Of(self.0)) span { (self.1) } } }
    }
}

/// Renders a small coloured label.
pub(crate) fn tag(tone: Tone, text: impl Render) -> Markup {
    html! { span class={ "tag " (tone.class()) } { (text) } }
}

/// Renders the tag of a quarantined test, with its last day and its reason.
pub(crate) fn quarantine(entry: &QuarantineEntry) -> Markup {
    let (tone, label) = match (entry.expired(now()), &entry.until) {
        (Some(day), _) => (Tone::Bad, format!("quarantine expired on {day}")),
        (None, Some(day)) => (Tone::Doubtful, format!("quarantined until {day}")),
        (None, None) => (Tone::Doubtful, "quarantined".to_owned()),
    };
    html! {
        (tag(tone, label))
        @if let Some(reason) = &entry.reason { " " span.quiet { (printable(reason)) } }
    }
}

/// Renders test counts as `2 failed · 40 passed`, the worst outcome first.
pub(crate) fn test_counts(counts: Counts) -> Markup {
    html! {
        span.test-counts {
            @for (outcome, tests) in by_outcome(counts) {
                @if tests > 0 {
                    span class=(Tone::from(outcome).class()) { (number(tests)) " " (outcome) } " "
                }
            }
        }
    }
}

/// Returns the number of tests with each outcome, the worst first.
pub(crate) fn by_outcome(counts: Counts) -> [(TestOutcome, usize); 4] {
    [
        (TestOutcome::Failed, counts.failed),
        (TestOutcome::Missing, counts.missing),
        (TestOutcome::Passed, counts.passed),
        (TestOutcome::Skipped, counts.skipped),
    ]
}

/// Renders a test's latest runs as a row of coloured cells, with the newest at the right.
pub(crate) fn outcome_strip(recent: &[AggregateOutcome]) -> Markup {
    let counts = AggregateOutcome::ALL.iter().filter_map(|outcome| {
        let runs = recent.iter().filter(|it| *it == outcome).count();
        (runs > 0).then(|| format!("{runs} {outcome}"))
    });
    let label =
        format!("{}: {}", count(recent.len(), "run"), counts.collect::<Vec<_>>().join(", "));
    html! {
        span.strip role="img" aria-label=(label) title=(label) {
            @for outcome in recent { i class={ "cell " (outcome) } {} }
        }
    }
}

/// Renders the key to the colours of [`outcome_strip`].
pub(crate) fn legend() -> Markup {
    html! {
        span.legend {
            @for outcome in AggregateOutcome::ALL { span { i class={ "cell " (outcome) } {} (outcome) } }
        }
    }
}
