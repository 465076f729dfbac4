//! Prepares a server's text for people to read, in the server browser and in `muster list`.

use compact_str::CompactString;

use super::fold::{is_invisible, single_spaced};
use super::{Markup, ServerDetails};

/// Returns `text` without its colour codes, its extra spaces, and the invisible characters that could reorder
/// or hide nearby text. The result is empty if nothing in it would be drawn.
pub(crate) fn shown(text: &str, markup: Markup) -> CompactString {
    let text = markup.strip(text);
    if text.chars().all(is_blank) {
        return CompactString::default();
    }
    let is_dropped = |c: char| is_invisible(c) && !shapes_its_neighbours(c);
    single_spaced(&text.split(is_dropped).collect::<CompactString>())
}

/// Returns the server's name as [`shown`] prepares it, or a stand-in if nothing of it would be drawn.
pub(crate) fn server_name(details: &ServerDetails) -> CompactString {
    or_unnamed(shown(&details.name, details.markup))
}

pub(crate) fn or_unnamed(name: CompactString) -> CompactString {
    if name.is_empty() { "Unnamed server".into() } else { name }
}

/// Whether `c` draws nothing. U+2800 is the Braille pattern that has no dots.
fn is_blank(c: char) -> bool {
    c.is_whitespace() || is_invisible(c) || c == '\u{2800}'
}

/// Whether `c` is invisible itself, but decides how the characters beside it are drawn. These are the joiners,
/// the variation selectors, and the tag characters that spell a regional flag.
fn shapes_its_neighbours(c: char) -> bool {
    matches!(c,
        '\u{34f}' | '\u{180b}'..='\u{180f}' | '\u{200c}' | '\u{200d}' | '\u{fe00}'..='\u{fe0f}'
        | '\u{e0020}'..='\u{e007f}' | '\u{e0100}'..='\u{e01ef}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joined_emoji_and_scripts_are_shown_whole() {
        let scotland = "\u{1f3f4}\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}";
        for text in ["\u{1f3f4}\u{200d}\u{2620}\u{fe0f}", "می\u{200c}خواهم", scotland, "kills^2"]
        {
            assert_eq!(shown(text, Markup::None), text);
        }
    }

    #[test]
    fn what_draws_nothing_or_reorders_text_is_dropped() {
        assert_eq!(shown(" ^1 Frags\u{a0}^2 \u{202e}#1\u{200b} ", Markup::Quake3), "Frags #1");
        for text in ["\u{2800}", "\u{3164} \u{200d}", "^1 "] {
            assert_eq!(shown(text, Markup::Quake3), "");
        }
    }
}
