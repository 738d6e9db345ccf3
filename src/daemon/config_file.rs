//! Reads a daemon's TOML configuration file. Each key is converted to the flag of the same name and
//! parsed by clap, so options are defined only once.

use std::{ffi::OsString, fs, ops::Range, path::Path};

use clap::{Arg, ArgAction, ArgMatches, Parser, ValueHint, error::ErrorKind, parser::ValueSource};
use toki_model::{Code, IoContext, Problem, Result, decode_text};
use toml::de::{DeTable, DeValue};

use crate::cli::nearest;

/// Flags that are about the file itself, and so are not allowed as keys in it.
const FLAGS_ONLY: [&str; 2] = ["config", "check"];

/// Returns the options in the file at `path`. Flags in `given`, the command line, override keys.
pub(super) fn read<T: Parser>(path: &Path, given: &ArgMatches) -> Result<T> {
    let invalid = |place: String, why: &str, hint: &str| {
        Problem::new(Code::InvalidConfiguration, format!("{}{place}: {why}", path.display()), hint)
    };
    let text = decode_text(&fs::read(path).at("read", path)?)
        .map_err(|why| invalid(" cannot be read".to_owned(), &why, "save it as UTF-8"))?;
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let error_at = |at: Range<usize>, why: &str, hint: &str| {
        let line = text.bytes().take(at.start).filter(|&byte| byte == b'\n').count() + 1;
        invalid(format!(", line {line}"), why, hint)
    };
    let table = DeTable::parse(&text).map_err(|error| {
        let hint = "correct it; text goes in straight quotes, as in log-format = \"json\"";
        error_at(error.span().unwrap_or_default(), error.message().trim(), hint)
    })?;

    let command = T::command().no_binary_name(true);
    let flags = || command.get_arguments().filter_map(|arg| Some((arg.get_long()?, arg)));
    let keys = || flags().filter(|(long, _)| !FLAGS_ONLY.contains(long));
    let is_given =
        |arg: &Arg| given.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine);
    let (mut line, mut seen) = (Vec::new(), Vec::new());
    for (key, value) in table.get_ref() {
        let name = key.get_ref();
        let Some((long, arg)) = keys().find(|(long, _)| *long == name.replace('_', "-")) else {
            let known = nearest(name, keys().map(|(long, _)| long)).0;
            let hint = match value.get_ref() {
                DeValue::Table(_) => "the file has no sections; each daemon has a file of its own",
                _ => &format!("the nearest known key is `{known}`"),
            };
            return Err(error_at(key.span(), &format!("unknown key {name:?}"), hint));
        };
        if seen.contains(&long) {
            return Err(error_at(key.span(), &format!("`{long}` is set twice"), "remove one line"));
        }
        seen.push(long);
        let arguments = arguments(arg, value.get_ref(), path.parent().unwrap_or(path));
        let arguments = arguments.and_then(|arguments| {
            match command.clone().try_get_matches_from(&arguments) {
                // Each key is checked alone, so a required argument may still come from elsewhere.
                Err(error) if error.kind() != ErrorKind::MissingRequiredArgument => {
                    Err(reason(&error))
                }
                _ => Ok(arguments),
            }
        });
        let arguments = arguments.map_err(|why| {
            let why = format!("`{name}` cannot be used: {why}");
            error_at(value.span(), &why, "correct it, or remove the line")
        })?;
        if !is_given(arg) {
            line.extend(arguments);
        }
    }
    for (_, arg) in flags().filter(|(_, arg)| is_given(arg)) {
        let values = given.get_raw(arg.get_id().as_str()).into_iter().flatten();
        line.extend(values.map(|value| flag(arg, value.to_owned())));
    }
    let options =
        command.clone().try_get_matches_from(line).and_then(|all| T::from_arg_matches(&all));
    options
        .map_err(|error| invalid(String::new(), &reason(&error), "correct the file or the flags"))
}

/// Converts a key's value to command-line arguments. A table becomes a list of `NAME=VALUE`, and a
/// relative path is resolved against `folder`.
fn arguments(arg: &Arg, value: &DeValue<'_>, folder: &Path) -> Result<Vec<OsString>, String> {
    let texts = match (arg.get_action(), value) {
        (ArgAction::SetTrue, DeValue::Boolean(is_set)) => vec![String::new(); usize::from(*is_set)],
        (ArgAction::SetTrue, _) => return Err("it takes true or false, without quotes".to_owned()),
        (ArgAction::Append, DeValue::Array(items)) => {
            items.iter().map(|item| scalar(item.get_ref())).collect::<Result<_, _>>()?
        }
        (ArgAction::Append, DeValue::Table(pairs)) => (pairs.iter())
            .map(|(name, value)| Ok(format!("{}={}", name.get_ref(), scalar(value.get_ref())?)))
            .collect::<Result<_, String>>()?,
        _ => vec![scalar(value)?],
    };
    let takes_path = matches!(
        arg.get_value_hint(),
        ValueHint::AnyPath | ValueHint::FilePath | ValueHint::DirPath
    );
    // A path flag may also take a URL or a connection string, which must stay as it is.
    let resolve = |text: String| match takes_path && !text.is_empty() && !text.contains([':', '='])
    {
        true => folder.join(text).into_os_string(),
        false => text.into(),
    };
    Ok(texts.into_iter().map(|text| flag(arg, resolve(text))).collect())
}

/// Converts a single TOML value to text.
fn scalar(value: &DeValue<'_>) -> Result<String, String> {
    match value {
        DeValue::String(text) => Ok(text.to_string()),
        DeValue::Integer(number) => Ok(number.to_string()),
        DeValue::Float(number) => Ok(number.to_string()),
        DeValue::Boolean(truth) => Ok(truth.to_string()),
        other => {
            Err(format!("it takes text or a number, and this is of the type {}", other.type_str()))
        }
    }
}

/// Formats `--name=value`, or `--name` for a flag that takes no value.
fn flag(arg: &Arg, value: OsString) -> OsString {
    let mut word = OsString::from(format!("--{}", arg.get_long().unwrap_or_default()));
    if !matches!(arg.get_action(), ArgAction::SetTrue) {
        word.extend(["=".into(), value]);
    }
    word
}

/// Returns clap's error message on one line, without its usage text.
fn reason(error: &clap::Error) -> String {
    let text =
        std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string);
    let first = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    first.lines().map(str::trim).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::{CoordinatorOptions, WorkerOptions};

    fn load<T: Parser>(bytes: impl AsRef<[u8]>, flags: &str) -> Result<T> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("toki.toml");
        fs::write(&path, bytes).unwrap();
        read(&path, &T::command().no_binary_name(true).get_matches_from(flags.split_whitespace()))
    }

    #[test]
    fn flags_override_the_file_in_any_encoding() {
        let text = "count = 4\nlabel = [\"a\", \"b\"]\nallow = \"doc,fmt\"\ndisk_budget = \"1GiB\"\n[env]\nA = \"-é=\"\n";
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let marked = format!("\u{feff}{text}").into_bytes();
        for saved in [text.into(), marked, text.replace('\n', "\r\n").into_bytes(), utf16] {
            let options: WorkerOptions = load(saved, "--label c --count 1 --check").unwrap();
            assert_eq!((options.count.get(), options.label), (1, vec!["c".parse().unwrap()]));
            assert_eq!((options.allow.len(), options.disk_budget.0), (2, 1 << 30));
            assert_eq!((options.env, options.supervision.check), (vec!["A=-é=".to_owned()], true));
        }
    }

    #[test]
    fn an_error_names_its_line_and_gives_a_hint() {
        for (text, message, hint) in [
            ("\nlisen = \"a:1\"", "line 2: unknown key \"lisen\"", "`listen`"),
            ("[coordinator]", "line 1: unknown key \"coordinator\"", "no sections"),
            ("check = true", "line 1: unknown key \"check\"", "nearest"),
            ("\n\nlease = 30", "line 3: `lease` cannot be used: \"30\"", "correct it"),
            ("lease = [\"1s\"]", "of the type array", "correct it"),
            ("log-format = \"xml\"", "possible values: text, json", "correct it"),
            ("max-body = 1\nmax_body = 2", "`max-body` is set twice", "one line"),
            ("lease = 30s", "line 1: ", "straight quotes"),
        ] {
            let problem = load::<CoordinatorOptions>(text, "").unwrap_err();
            assert!(
                problem.message.contains(message) && problem.hint.contains(hint),
                "{problem:?}"
            );
        }
    }

    #[test]
    fn a_path_is_relative_to_the_file_and_a_url_is_unchanged() {
        let text = "tls-key = \"key.pem\"\ndatabase = \"postgres://db/toki\"";
        let options: CoordinatorOptions = load(text, "--tls-cert here.pem").unwrap();
        assert!(options.tls_key.unwrap().is_absolute());
        assert_eq!(options.tls_cert.unwrap(), Path::new("here.pem"));
        assert_eq!(options.database.unwrap(), "postgres://db/toki");
    }
}
