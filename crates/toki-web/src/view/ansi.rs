//! Converts terminal output to lines of HTML. Colours and emphasis are kept, a carriage return
//! starts its line again, and every other control sequence is dropped.

use anstyle::{Ansi256Color, AnsiColor, Color, Effects, RgbColor, Style};
use anstyle_lossy::{color_to_ansi, palette::VGA};
use anstyle_parse::{Params, Parser, Perform};
use maud::{Markup, Render, html};

use super::format::is_control_or_bidi;

const ESCAPE: u8 = 0x1b;

/// For each text effect: the SGR codes that turn it on and off, the effect, and its CSS class.
const EFFECTS: [(u16, u16, Effects, &str); 6] = [
    (1, 22, Effects::BOLD, "bold"),
    (2, 22, Effects::DIMMED, "dim"),
    (3, 23, Effects::ITALIC, "italic"),
    (4, 24, Effects::UNDERLINE, "underline"),
    (7, 27, Effects::INVERT, "inverse"),
    (9, 29, Effects::STRIKETHROUGH, "struck"),
];

/// One line of output, as runs of text that each have one style.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct StyledLine(Vec<(Style, String)>);

/// Splits terminal output into styled lines. `style` is the style in force at its start.
pub(crate) fn lines(style: Style, bytes: &[u8]) -> Vec<StyledLine> {
    let Emulator { mut lines, line, .. } = Emulator::after(style, bytes);
    lines.extend(Some(line).filter(|line| !line.0.is_empty()));
    lines
}

/// Returns the style in force after `bytes`. Only what follows their last reset is parsed.
pub(crate) fn style_after(style: Style, bytes: &[u8]) -> Style {
    let Some(first) = memchr::memchr(ESCAPE, bytes) else { return style };
    let is_reset =
        |&at: &usize| matches!(bytes[at + 1..], [b'[', b'm', ..] | [b'[', b'0', b'm', ..]);
    let start = memchr::memrchr_iter(ESCAPE, bytes).find(is_reset).unwrap_or(first);
    Emulator::after(style, &bytes[start..]).style
}

/// A minimal terminal emulator, which collects the lines that are written to it.
#[derive(Default)]
struct Emulator {
    style: Style,
    lines: Vec<StyledLine>,
    line: StyledLine,
    /// Whether a carriage return has moved the cursor, so that the next text replaces the line.
    has_returned: bool,
}

impl Emulator {
    fn after(style: Style, bytes: &[u8]) -> Self {
        let mut emulator = Self { style, ..Self::default() };
        let mut parser = <Parser>::new();
        for line in String::from_utf8_lossy(bytes).split_inclusive('\n') {
            for byte in line.bytes() {
                parser.advance(&mut emulator, byte);
            }
            if line.ends_with('\n') {
                emulator.lines.push(std::mem::take(&mut emulator.line));
                // An unterminated escape sequence must not hide the following lines.
                parser = <Parser>::new();
            }
        }
        emulator
    }

    /// Clears the line if a carriage return came before.
    fn overwrite(&mut self) {
        if std::mem::take(&mut self.has_returned) {
            self.line.0.clear();
        }
    }
}

impl Perform for Emulator {
    fn print(&mut self, character: char) {
        let character =
            if character != '\t' && is_control_or_bidi(character) { '�' } else { character };
        self.overwrite();
        match self.line.0.last_mut() {
            Some((style, text)) if *style == self.style => text.push(character),
            _ => self.line.0.push((self.style, character.into())),
        }
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\r' => self.has_returned = true,
            b'\t' => self.print('\t'),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], _: bool, action: u8) {
        match (intermediates, action) {
            ([], b'm') => self.style = apply_sgr(self.style, params),
            ([], b'K') => self.overwrite(),
            _ => {}
        }
    }
}

/// Applies the parameters of an SGR ("select graphic rendition") sequence to `style`.
fn apply_sgr(mut style: Style, params: &Params) -> Style {
    let named = |index: u16| Some(Color::Ansi256(Ansi256Color(index as u8)));
    let mut params = params.iter();
    while let Some([code, details @ ..]) = params.next() {
        let mut extended = || match details {
            [] => extended_colour(params.by_ref().flatten().copied()),
            // With colons, a colour space may come before red, green and blue.
            [2, _, rgb @ ..] if rgb.len() == 3 => extended_colour([2].iter().chain(rgb).copied()),
            _ => extended_colour(details.iter().copied()),
        };
        style = match *code {
            0 => Style::new(),
            30..=37 => style.fg_color(named(code - 30)),
            90..=97 => style.fg_color(named(code - 90 + 8)),
            40..=47 => style.bg_color(named(code - 40)),
            100..=107 => style.bg_color(named(code - 100 + 8)),
            38 => style.fg_color(extended()),
            48 => style.bg_color(extended()),
            58 => style.underline_color(extended()),
            39 => style.fg_color(None),
            49 => style.bg_color(None),
            code => EFFECTS.iter().fold(style, |style, &(on, off, effect, _)| match code {
                _ if code == on => style | effect,
                _ if code == off => style - effect,
                _ => style,
            }),
        };
    }
    style
}

/// Parses a 256-colour (`5;N`) or RGB (`2;R;G;B`) parameter.
fn extended_colour(mut values: impl Iterator<Item = u16>) -> Option<Color> {
    let mut next = || u8::try_from(values.next()?).ok();
    match next()? {
        5 => Some(Ansi256Color(next()?).into()),
        2 => Some(RgbColor(next()?, next()?, next()?).into()),
        _ => None,
    }
}

/// Returns the CSS classes of a style. Every colour becomes the nearest of the eight that each
/// theme keeps readable.
fn classes(style: Style) -> String {
    let class = |prefix, colour| {
        let nearest: AnsiColor = color_to_ansi(colour, VGA).bright(false);
        format!("{prefix}{}", Ansi256Color::from_ansi(nearest).0)
    };
    let colours = [("fg", style.get_fg_color()), ("bg", style.get_bg_color())];
    let colours = colours.into_iter().filter_map(|(prefix, colour)| Some(class(prefix, colour?)));
    let effects = EFFECTS.iter().filter(|it| style.get_effects().contains(it.2));
    colours.chain(effects.map(|it| it.3.to_owned())).collect::<Vec<_>>().join(" ")
}

impl Render for StyledLine {
    fn render(&self) -> Markup {
        html! {
            @for (style, text) in &self.0 {
                @if style.is_plain() { (text) } @else { span class=(classes(*style)) { (text) } }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(bytes: impl AsRef<[u8]>) -> String {
        let lines = lines(Style::new(), bytes.as_ref());
        lines.iter().map(|line| line.render().0).collect::<Vec<_>>().join("|")
    }

    #[test]
    fn colours_and_emphasis_become_classes() {
        for (written, expected) in [
            ("\x1b[1m\x1b[92mok\x1b[0m.", r#"<span class="fg2 bold">ok</span>."#),
            (
                "\x1b[4;31ma\nb\x1b[24;39mc",
                r#"<span class="fg1 underline">a</span>|<span class="fg1 underline">b</span>c"#,
            ),
            ("\x1b[38;5;12;1ma\x1b[mb", r#"<span class="fg4 bold">a</span>b"#),
            ("\x1b[48;2;0;160;0ma", r#"<span class="bg2">a</span>"#),
            ("\x1b[38:2::160:0:0;3ma", r#"<span class="fg1 italic">a</span>"#),
        ] {
            assert_eq!(rendered(written), expected, "{written:?}");
        }
    }

    #[test]
    fn a_progress_bar_leaves_only_its_last_state() {
        assert_eq!(rendered("1/3\r2/3\r\x1b[Kdone\r\n\n3/3\r\x1b[K"), "done|");
    }

    #[test]
    fn all_else_stays_text_or_is_dropped() {
        assert_eq!(rendered("<b>&\x1b[2J\x07\u{202e}"), "&lt;b&gt;&amp;�");
        assert_eq!(rendered("\x1b]8;;javascript:x\x1b\\link\x1b]8;;\x1b\\"), "link");
        assert_eq!(rendered("\x1b]endless\nnext"), "|next");
        assert_eq!(rendered(b"a\xe2\x82\nb"), "a�|b");
    }
}
