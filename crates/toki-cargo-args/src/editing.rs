//! Adds, removes and changes options, leaving the rest of a command line as it was written.

use crate::{CargoArgs, GivenOption};

impl CargoArgs {
    /// Adds words behind the other options, where they cannot change how Cargo reports a mistake
    /// in those.
    pub fn with_options(&self, words: &[&str]) -> Self {
        self.inserting(self.separator_index, words)
    }

    /// Adds a `--config` that overrides all others and keeps them in effect. For that it goes on
    /// the side of the subcommand where the last one that takes effect is.
    pub fn with_config(&self, value: &str) -> Self {
        let is_global =
            self.config_values().next().is_some() && !self.has_after_subcommand("--config");
        let index = if is_global { self.name_index } else { self.separator_index };
        self.inserting(index, &["--config", value])
    }

    /// Removes the known options that `is_unwanted` picks, with their values.
    pub fn without(&self, is_unwanted: impl Fn(&GivenOption) -> bool) -> Self {
        let mut words = self.words.clone();
        // From the end, so that the positions of earlier options stay true.
        for option in self.options.iter().rev() {
            if option.spec.is_none() || !is_unwanted(option) {
                continue;
            }
            if option.has_separate_value {
                words.remove(option.index + 1);
            }
            words[option.index].replace_range(option.span.clone(), "");
            if matches!(words[option.index].as_str(), "" | "-") {
                words.remove(option.index);
            }
        }
        Self::parse(words)
    }

    /// Replaces the value of each known option for which `new_value` returns one. A new value must
    /// not start with `-` or `=`.
    pub fn with_values(&self, new_value: impl Fn(&GivenOption) -> Option<String>) -> Self {
        let mut words = self.words.clone();
        for option in self.options.iter().filter(|option| option.spec.is_some()) {
            if let (Some(old), Some(new)) = (&option.value, new_value(option)) {
                let word = &mut words[option.index + usize::from(option.has_separate_value)];
                word.replace_range(word.len() - old.len().., &new);
            }
        }
        Self::parse(words)
    }

    pub(crate) fn inserting(&self, index: usize, added: &[&str]) -> Self {
        let mut words = self.words.clone();
        words.splice(index..index, added.iter().copied().map(str::to_owned));
        Self::parse(words)
    }
}
