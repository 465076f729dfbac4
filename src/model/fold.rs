//! Text as a reader perceives it, for searching, sorting and word rules.

use compact_str::CompactString;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// Lower case, without accents, colour codes or invisible characters.
pub(crate) fn fold(text: &str) -> CompactString {
    let mut folded = if text.is_ascii() {
        without_colours(text)
    } else {
        fold_beyond_ascii(&without_colours(&visible(text)))
    };
    folded.make_ascii_lowercase();
    folded
}

/// Whether `text`, once folded, contains `folded`. Most texts need no copy for that.
pub(crate) fn has_folded(text: &str, folded: &str) -> bool {
    if folded.is_empty() || text.bytes().any(|byte| !byte.is_ascii() || byte == b'^') {
        return fold(text).contains(folded);
    }
    text.as_bytes().windows(folded.len()).any(|part| part.eq_ignore_ascii_case(folded.as_bytes()))
}

/// Decomposing is slow, and never moves a mark across ASCII, so only the runs between need it.
fn fold_beyond_ascii(text: &str) -> CompactString {
    let mut folded = CompactString::with_capacity(text.len());
    let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii() == b.is_ascii());
    for run in runs.flat_map(str::from_utf8) {
        if run.is_ascii() {
            folded.push_str(run);
        } else {
            folded.extend(run.nfkd().flat_map(fold_letter));
        }
    }
    folded
}

fn fold_letter(c: char) -> impl Iterator<Item = char> {
    // Down, up and down again, so that `ẞ` and `ß` meet `ss`, and `ς` meets `σ`.
    let lower = c.to_lowercase().flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    lower.filter(|&c| !is_accent(c)).map(without_stroke)
}

/// Text as it is shown: without colour codes, invisible characters or stray spaces.
pub(crate) fn plain(text: &str) -> CompactString {
    if text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'^') {
        return text.into();
    }
    single_spaced(&without_colours(&visible(text)))
}

/// Folded text without stray spaces, which is what searches and the order of names compare.
pub(crate) fn searchable(text: &str) -> CompactString {
    single_spaced(&fold(text))
}

fn single_spaced(text: &str) -> CompactString {
    text.split_whitespace().flat_map(|word| [" ", word]).skip(1).collect()
}

/// The runs of letters in folded text.
pub(crate) fn words(folded: &str) -> impl Iterator<Item = &str> {
    folded
        .split(|c: char| !c.is_alphabetic() && !is_combining_mark(c))
        .filter(|word| !word.is_empty())
}

/// Without Quake III's `^1` and DarkPlaces' `^xF80` colour codes.
fn without_colours(text: &str) -> CompactString {
    let mut runs = text.split('^');
    let mut kept = CompactString::from(runs.next().unwrap_or_default());
    for run in runs {
        match run.as_bytes() {
            [b'0'..=b'9', ..] => kept.push_str(&run[1..]),
            [b'x', r, g, b, ..] if [r, g, b].iter().all(|d| d.is_ascii_hexdigit()) => {
                kept.push_str(&run[4..]);
            }
            _ => kept.extend(["^", run]),
        }
    }
    kept
}

fn visible(text: &str) -> CompactString {
    text.split(is_invisible).collect()
}

/// Unicode's default-ignorable code points.
fn is_invisible(c: char) -> bool {
    matches!(c,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
        | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
        | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}'
        | '\u{fff0}'..='\u{fff8}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}'
        | '\u{e0000}'..='\u{e0fff}')
}

/// The blocks of diacritical marks. Other combining marks, such as Indic vowels, spell words.
fn is_accent(c: char) -> bool {
    matches!(c,
        '\u{300}'..='\u{36f}' | '\u{1ab0}'..='\u{1aff}' | '\u{1dc0}'..='\u{1dff}'
        | '\u{20d0}'..='\u{20ff}' | '\u{fe20}'..='\u{fe2f}')
}

/// Unicode does not decompose a stroke, though readers take it for an accent.
fn without_stroke(c: char) -> char {
    match c {
        'ø' => 'o',
        'ł' => 'l',
        'đ' => 'd',
        'ħ' => 'h',
        'ŧ' => 't',
        _ => c,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::seeded_runner;

    #[test]
    fn the_short_cuts_change_no_result() {
        // The Hebrew points are marks that folding keeps, and that decomposing puts in order.
        const TEXT: &str = "[aAbB^1 éÉẞＡ\u{301}\u{5b0}\u{5b1}\u{200b}]{0,8}|[aAbB ]{0,8}";
        let agree = |(text, wanted): (String, String)| {
            let whole = without_colours(&visible(&text));
            let whole: String = whole.nfkd().flat_map(fold_letter).collect();
            assert_eq!(fold(&text), whole);
            assert_eq!(has_folded(&text, &wanted), whole.contains(&wanted));
            Ok(())
        };
        seeded_runner(2000).run(&(TEXT, "[abe1 ]{0,2}"), agree).unwrap();
    }

    #[test]
    fn folding_sees_through_disguises() {
        for (text, folded) in [
            ("Café ÅNGSTRØM", "cafe angstrom"),
            ("^1R^2e^xF80d^", "red^"),
            ("b\u{200b}a\u{ad}d^\u{200d}1", "bad"),
            ("Ｗｉｄｅ 𝐁𝐨𝐥𝐝", "wide bold"),
            ("Straße İZMİR", "strasse izmir"),
            ("2^x", "2^x"),
            ("GROẞ", "gross"),
        ] {
            assert_eq!(fold(text), folded);
        }
    }

    #[test]
    fn stray_spaces_go_wherever_colour_codes_leave_them() {
        assert_eq!(plain(" ^1 Frags\u{a0}^2 #1\u{200b} "), "Frags #1");
        assert_eq!(searchable(" ^1 Frägs ^2 #1 "), "frags #1");
        assert_eq!([plain("\u{3164}"), plain("^1 ")], ["", ""]);
    }

    #[test]
    fn no_letter_changes_when_it_is_folded_again() {
        for letter in ('\0'..='\u{1ffff}').filter(|c| c.is_alphabetic()) {
            let once = fold(&letter.to_string());
            assert_eq!(fold(&once), once, "{letter:?}");
        }
    }
}
