//! Decodes text files in the encodings that editors and shells save them in.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// Decodes UTF-8 or UTF-16, and removes any byte order mark. The error says what is wrong with the
/// bytes.
pub fn decode_text(bytes: &[u8]) -> Result<String, String> {
    // A byte order mark overrides this choice. Without one, UTF-16 shows by a zero byte, since
    // each of Toki's formats starts with an ASCII character.
    let unmarked = match bytes {
        [_, 0, ..] => UTF_16LE,
        [0, _, ..] => UTF_16BE,
        _ => UTF_8,
    };
    match unmarked.decode(bytes) {
        // Converting a file that has a mark can give it a second.
        (text, _, false) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        (_, encoding, true) if encoding == UTF_8 => {
            let line = bytes[..Encoding::utf8_valid_up_to(bytes)].split(|&b| b == b'\n').count();
            Err(format!("line {line} is not UTF-8; save the file as UTF-8"))
        }
        _ => Err("it is damaged UTF-16".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(to_bytes).collect()
    }

    #[test]
    fn utf8_and_utf16_are_read_with_or_without_a_byte_order_mark() {
        for text in ["", "a", "name = \"zoë 🦀\"\r\n"] {
            for mark in ["", "\u{feff}", "\u{feff}\u{feff}"] {
                let marked = format!("{mark}{text}");
                let (little, big) =
                    (utf16(&marked, u16::to_le_bytes), utf16(&marked, u16::to_be_bytes));
                for bytes in [marked.into_bytes(), little, big] {
                    assert_eq!(decode_text(&bytes).as_deref(), Ok(text), "{bytes:?}");
                }
            }
        }
    }

    #[test]
    fn invalid_utf8_is_refused_with_its_line() {
        for bytes in [&b"a\nb\ncaf\xe9\n"[..], b"\xef\xbb\xbfa\nb\ncaf\xe9\n"] {
            assert!(decode_text(bytes).unwrap_err().starts_with("line 3 is not UTF-8"));
        }
    }

    #[test]
    fn half_a_code_unit_or_half_a_surrogate_pair_is_refused() {
        for bytes in [&b"a\0b"[..], b"\xff\xfea\0\x00\xd8", b"\0a\xdc\x00"] {
            assert_eq!(decode_text(bytes).unwrap_err(), "it is damaged UTF-16");
        }
    }
}
