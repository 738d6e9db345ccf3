//! Parses Cargo's arguments by the option table, and answers questions about them.

use std::ops::Range;

use crate::{Arity, OptionSpec, Subcommand};

/// The parsed arguments of one `cargo` command.
///
/// Parsing never fails: a mistake is Cargo's to report. Options are looked up by their
/// [canonical name](OptionSpec::name), however they were spelt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CargoArgs {
    pub(crate) words: Vec<String>,
    /// The index of the subcommand's name; the number of words if there is none.
    pub(crate) name_index: usize,
    /// The index of the `--` after the subcommand; the number of words if there is none.
    pub(crate) separator_index: usize,
    pub(crate) options: Vec<GivenOption>,
    subcommand: Option<Subcommand>,
}

/// One use of an option on a command line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GivenOption {
    /// Its row in the table; none if the option is unknown.
    pub spec: Option<&'static OptionSpec>,
    /// As it was written, with its dashes and without its value.
    pub spelling: String,
    /// Its value. For an unknown option, the text that would be its value if it took one.
    pub value: Option<String>,
    /// Whether it stands before the subcommand.
    pub is_global: bool,
    /// The index of its word.
    pub(crate) index: usize,
    /// Its bytes in that word, an attached value included.
    pub(crate) span: Range<usize>,
    /// Whether `value` is the next word.
    pub(crate) has_separate_value: bool,
}

impl GivenOption {
    /// Whether this is the known option with this canonical name.
    pub fn is(&self, name: &str) -> bool {
        self.spec.is_some_and(|spec| spec.name() == name)
    }

    /// Returns the value if code may be read from it as a path, as from any unknown option's.
    pub fn possible_input_path(&self) -> Option<&str> {
        self.value.as_deref().filter(|_| self.spec.is_none_or(|spec| spec.is_input_path))
    }
}

/// Returns `nightly` for the arguments `+nightly …` of any program behind rustup's proxy.
pub fn toolchain_argument(args: &[String]) -> Option<&str> {
    args.first()?.strip_prefix('+')
}

impl CargoArgs {
    /// Parses the words that follow `cargo`.
    pub fn parse(words: impl Into<Vec<String>>) -> Self {
        let words: Vec<String> = words.into();
        let mut options = Vec::new();
        let mut index = usize::from(toolchain_argument(&words).is_some());
        let global: Vec<_> = OptionSpec::global().collect();
        while words.get(index).is_some_and(|word| word.starts_with('-')) {
            index += read_word(&words, index, &global, true, &mut options);
        }

        let (name_index, subcommand) = (index, Subcommand::starting(&words[index..]));
        let known: Vec<_> = subcommand.into_iter().flat_map(Subcommand::options).collect();
        while words.get(index).is_some_and(|word| word != "--") {
            index += read_word(&words, index, &known, false, &mut options);
        }
        Self { words, name_index, separator_index: index, options, subcommand }
    }

    /// Returns all the arguments, as they were given.
    pub fn words(&self) -> &[String] {
        &self.words
    }

    /// Returns the name in a leading `+toolchain`.
    pub fn toolchain(&self) -> Option<&str> {
        toolchain_argument(&self.words)
    }

    /// Returns the words before the subcommand, `+toolchain` included.
    pub fn global_words(&self) -> &[String] {
        &self.words[..self.name_index]
    }

    /// Returns the subcommand's name as it was written, which may be an alias.
    pub fn subcommand_name(&self) -> Option<&str> {
        self.words.get(self.name_index).map(String::as_str)
    }

    /// Returns the subcommand, if it is one whose options are known.
    pub fn subcommand(&self) -> Option<Subcommand> {
        self.subcommand
    }

    /// Returns the words after `--`, which go to the tests, the compiler or rustfmt.
    pub fn trailing_words(&self) -> &[String] {
        self.words.get(self.separator_index + 1..).unwrap_or_default()
    }

    /// Returns the words between the subcommand's name and `--` that are neither options nor their
    /// values, such as the filter in `cargo test NAME`.
    pub fn positional_words(&self) -> impl Iterator<Item = &str> {
        self.positional_indices().map(|index| self.words[index].as_str())
    }

    fn positional_indices(&self) -> impl Iterator<Item = usize> {
        let is_taken = |index: usize| {
            self.options.iter().any(|option| {
                let has_next = option.spec.is_some() && option.has_separate_value;
                option.index == index || has_next && option.index + 1 == index
            })
        };
        (self.name_index + 1..self.separator_index).filter(move |index| !is_taken(*index))
    }

    /// Splits `cargo run` into the `cargo build` with the same options, and the program's arguments.
    /// Returns none for another subcommand.
    pub fn split_run(&self) -> Option<(Self, &[String])> {
        self.subcommand_name().filter(|name| ["run", "r"].contains(name))?;
        let mut words = self.words.clone();
        "build".clone_into(&mut words[self.name_index]);
        let build = Self::parse(words);
        let (end, arguments) = match build.positional_indices().next() {
            Some(first) => (first, &self.words[first..]),
            None => (self.separator_index, self.trailing_words()),
        };
        Some((Self::parse(&build.words[..end]), arguments))
    }

    /// Returns every option before `--`, in order.
    pub fn options(&self) -> &[GivenOption] {
        &self.options
    }

    /// Whether the option with this canonical name is given, on either side of the subcommand.
    pub fn has(&self, name: &str) -> bool {
        self.uses_of(name).next().is_some()
    }

    /// Returns every value of the option with this canonical name, in order.
    pub fn values(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.uses_of(name).filter_map(|option| option.value.as_deref())
    }

    /// Returns the last value of the option with this canonical name.
    pub fn value(&self, name: &'static str) -> Option<&str> {
        self.values(name).last()
    }

    /// Returns the `--config` values that take effect, the least important first.
    ///
    /// Those before the subcommand never reach an external one. Cargo also drops them if another
    /// follows the subcommand, unless the subcommand is written as an alias such as `t`.
    pub fn config_values(&self) -> impl Iterator<Item = &str> {
        let drops_global = self.subcommand.is_some_and(Subcommand::is_external)
            || (self.names_built_in_command() && self.has_after_subcommand("--config"));
        (self.uses_of("--config").filter(move |option| !(option.is_global && drops_global)))
            .filter_map(|option| option.value.as_deref())
    }

    /// Returns the Cargo profile that is asked for by name or by `--release`.
    pub fn profile(&self) -> Option<&str> {
        let is_nextest = self.subcommand == Some(Subcommand::NextestRun);
        self.value(if is_nextest { "--cargo-profile" } else { "--profile" })
            .or(self.has("--release").then_some("release"))
    }

    /// Returns the first option that is not in the table.
    ///
    /// A later Cargo may know it. It may then take a value, and move the manifest or the output.
    pub fn unknown_option(&self) -> Option<&GivenOption> {
        self.options.iter().find(|option| option.spec.is_none())
    }

    /// Returns an unknown option that leaves the subcommand in doubt: in `--new test run`, `test`
    /// is the subcommand if `--new` is a flag, and `run` is if it takes a value.
    pub fn option_hiding_subcommand(&self) -> Option<&GivenOption> {
        let mut later = self.words.iter().skip(self.name_index + 1);
        let has_other_candidate = later.any(|word| !word.starts_with('-'));
        self.options.iter().find(|option| {
            let precedes_name = option.has_separate_value && option.index + 1 == self.name_index;
            option.spec.is_none() && precedes_name && has_other_candidate
        })
    }

    pub(crate) fn has_after_subcommand(&self, name: &str) -> bool {
        self.uses_of(name).any(|option| !option.is_global)
    }

    pub(crate) fn uses_of(&self, name: &str) -> impl Iterator<Item = &GivenOption> {
        debug_assert!(OptionSpec::exists(name), "{name} is not a canonical name in the table");
        self.options.iter().filter(move |option| option.is(name))
    }
}

/// Adds the options in the word at `index` to `options`, and returns how many words they take up.
///
/// An unknown option is read both ways: its possible value is recorded, and is then parsed as if
/// the option were a flag. So it never hides a known option.
fn read_word(
    words: &[String],
    index: usize,
    known: &[&'static OptionSpec],
    is_global: bool,
    options: &mut Vec<GivenOption>,
) -> usize {
    let word = words[index].as_str();
    let next = words.get(index + 1).map(String::as_str).filter(|next| can_be_value(next));
    for (spelling, start, attached) in spellings_in(word) {
        let spec = known.iter().copied().find(|spec| spec.spellings.contains(&spelling.as_str()));
        let (value, has_separate_value) = match spec.map(|spec| spec.arity) {
            Some(Arity::Flag) => (None, false),
            Some(Arity::AttachedValue) => (attached, false),
            Some(Arity::Value) | None => (attached.or(next), attached.is_none() && next.is_some()),
        };
        let takes_value = spec.is_some_and(|spec| spec.arity != Arity::Flag);
        let is_whole_rest = takes_value || word.starts_with("--");
        let span = start..if is_whole_rest { word.len() } else { start + spelling.len() - 1 };
        let value = value.map(str::to_owned);
        options.push(GivenOption {
            spec,
            spelling,
            value,
            is_global,
            index,
            span,
            has_separate_value,
        });
        if takes_value {
            return 1 + usize::from(has_separate_value);
        }
    }
    1
}

/// Splits a word into the options that it could hold: one long option, or each letter of a cluster.
/// Each comes with its byte offset, and with the text after it, less one `=`, if there is any.
fn spellings_in(word: &str) -> Vec<(String, usize, Option<&str>)> {
    if word == "--" || !word.starts_with('-') {
        return Vec::new();
    }
    if word.starts_with("--") {
        let (name, value) = word.split_once('=').unzip();
        return vec![(name.unwrap_or(word).to_owned(), 0, value)];
    }
    let letters = word.char_indices().skip(1).map(|(start, letter)| {
        let rest = Some(&word[start + letter.len_utf8()..]).filter(|rest| !rest.is_empty());
        (format!("-{letter}"), start, rest.map(|rest| rest.strip_prefix('=').unwrap_or(rest)))
    });
    letters.collect()
}

/// Whether a word can be the value of the option before it. One that starts with a dash cannot,
/// unless it is only the dash or is a negative number, as in `--jobs -1`.
fn can_be_value(word: &str) -> bool {
    word.strip_prefix('-').is_none_or(|rest| rest.bytes().all(|byte| byte.is_ascii_digit()))
}
