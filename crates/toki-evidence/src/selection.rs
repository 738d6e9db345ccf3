//! Reads the file of required tests, as editors and shells save it.

use std::{fs, path::Path};

use toki_model::{Code, Problem, Result, Selection, decode_text};

/// Reads `{"tests":[{"suite":…,"name":…}]}` in UTF-8 or UTF-16, and sorts out repeated tests.
pub fn read_selection(path: &Path) -> Result<Selection> {
    let bytes = fs::read(path).map_err(|error| error.to_string());
    bytes.and_then(|bytes| parse(&bytes)).map_err(|cause| {
        Problem::new(
            Code::InvalidSelection,
            format!("cannot use the required tests in {}: {cause}", path.display()),
            r#"give a JSON file such as {"tests":[{"suite":"shop::cart","name":"adds_tax"}]}"#,
        )
    })
}

fn parse(bytes: &[u8]) -> Result<Selection, String> {
    let text = decode_text(bytes)?;
    if text.trim().is_empty() {
        return Err("the file is empty".to_owned());
    }
    if !text.trim_start().starts_with('{') {
        return Err("it is not a JSON object".to_owned());
    }
    let mut selection: Selection =
        serde_json::from_str(&text).map_err(|error| error.to_string())?;
    if selection.tests.is_empty() {
        return Err("it lists no tests, so it would require nothing".to_owned());
    }
    let blank = |text: &str| text.trim().is_empty();
    if let Some(at) =
        selection.tests.iter().position(|test| blank(&test.suite) || blank(&test.name))
    {
        return Err(format!("test {} has an empty suite or name", at + 1));
    }
    selection.tests.sort();
    selection.tests.dedup();
    Ok(selection)
}

#[cfg(test)]
mod tests {
    use toki_model::TestId;

    use super::*;

    #[test]
    fn every_usual_encoding_gives_the_same_tests() {
        let test = r#"{"suite":"s","name":"größe","note":1}"#;
        let text = format!("{{\"tests\":[{test},\r\n{test}]}}\r\n");
        for text in [format!("\u{feff}{text}"), text] {
            let utf16 = |unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
            for bytes in
                [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), text.clone().into_bytes()]
            {
                assert_eq!(parse(&bytes).unwrap().tests, [TestId::new("s", "größe")]);
            }
        }
    }

    #[test]
    fn a_bad_manifest_is_refused_with_its_cause() {
        for (bytes, cause) in [
            (&b" \n"[..], "empty"),
            (b"[]", "not a JSON object"),
            (br#"{"tests":[]}"#, "no tests"),
            (br#"{"tests":[{"suite":"s"}]}"#, "missing field `name` at line 1"),
            (br#"{"tests":[{"suite":"s","name":" "}]}"#, "test 1 has an empty"),
            (b"{\n\"tests\xe9", "line 2 is not UTF-8"),
            (b"\xff\xfe{", "damaged UTF-16"),
        ] {
            let said = parse(bytes).unwrap_err();
            assert!(said.contains(cause), "{said}");
        }
    }

    #[test]
    fn a_missing_file_is_named() {
        let problem = read_selection(Path::new("absent.json")).unwrap_err();
        assert_eq!(problem.code, Code::InvalidSelection);
        assert!(problem.message.contains("absent.json"));
    }
}
