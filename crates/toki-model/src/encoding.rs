//! Reads text as editors and shells save it.

/// UTF-8 or UTF-16, without its byte order mark. The error says what is wrong with the bytes.
pub fn decode_text(bytes: &[u8]) -> Result<String, String> {
    // Toki's formats start with an ASCII character, so UTF-16 shows even without a mark.
    let mut text = match bytes {
        [0xff, 0xfe, ..] | [_, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, _, ..] => utf16(bytes, u16::from_be_bytes),
        _ => str::from_utf8(bytes).map(str::to_owned).map_err(|error| {
            let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
            format!("line {line} is not UTF-8; save the file as UTF-8")
        }),
    }?;
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    Ok(text)
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, odd) = bytes.as_chunks();
    let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>();
    text.ok().filter(|_| odd.is_empty()).ok_or_else(|| "it is damaged UTF-16".to_owned())
}
