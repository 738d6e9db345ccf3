//! Prints samples as medians, spreads and ratios.

use std::fmt;

/// Repeated measurements of one quantity. It displays as the median and the quartiles.
#[derive(Clone, Default)]
pub(super) struct Samples(pub(super) Vec<f64>);

impl Samples {
    pub(super) fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// Returns the value that `share` of the samples lie below, between the two nearest.
    pub(super) fn quantile(&self, share: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        let rank = (sorted.len() - 1) as f64 * share;
        let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
        below + (above - below) * rank.fract()
    }
}

impl From<f64> for Samples {
    fn from(only: f64) -> Self {
        Self(vec![only])
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}", self.median())?;
        if self.0.len() > 1 {
            write!(f, " ({:.0}-{:.0})", self.quantile(0.25), self.quantile(0.75))?;
        }
        Ok(())
    }
}

/// Prints a case's title, and its figures.
pub(super) fn compare(case: &str, unit: &str, toki: &Samples, others: &[(&str, &Samples)]) {
    println!("{case}");
    print_figures(unit, toki, others.iter().copied());
}

/// Prints Toki's figure, and each other tool's with Toki's ratio to it and difference from it.
pub(super) fn print_figures<'a>(
    unit: &str,
    toki: &Samples,
    others: impl Iterator<Item = (impl fmt::Display, &'a Samples)>,
) {
    println!("  {:<14}{:>24} {unit}", "Toki", toki.to_string());
    for (name, other) in others {
        let (added, ratio) = (toki.median() - other.median(), toki.median() / other.median());
        println!("  {name:<14}{:>24} {unit}   Toki: {ratio:.3}x, {added:+.0}", other.to_string());
    }
}
