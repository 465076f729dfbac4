//! Normalizes ("folds") text so that strings that look alike to a reader compare equal. Searching, sorting
//! and moderation's word rules use the result. It is for matching only, and `shown` prepares text for display.

use compact_str::CompactString;
use unicode_normalization::UnicodeNormalization;

#[cfg(test)]
thread_local!(static FOLDS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });

/// Returns the number of times that this thread has called [`fold`].
#[cfg(test)]
pub(crate) fn folds_so_far() -> usize {
    FOLDS.get()
}

/// Returns `text` in lower case, without accents, colour codes or invisible characters.
///
/// One character folds to at most 12 bytes. Among common characters the most is 9, for a Hangul syllable.
pub(crate) fn fold(text: &str) -> CompactString {
    #[cfg(test)]
    FOLDS.set(FOLDS.get() + 1);
    let mut folded = if text.is_ascii() {
        without_colours(text)
    } else {
        fold_beyond_ascii(&without_colours(&visible(text)), fold_letter)
    };
    folded.make_ascii_lowercase();
    folded
}

/// Folds `text` as [`fold`] does, but keeps its accents, as combining marks, and the stroke of a letter such
/// as `ø`.
pub(crate) fn fold_keeping_accents(text: &str) -> CompactString {
    let keep_stroke = |c: char| if "øłđħŧ".contains(c) { c } else { base_letter(c) };
    let visible = without_colours(&visible(text));
    let mut folded = fold_beyond_ascii(&visible, |c| lower_case(c).map(keep_stroke));
    folded.make_ascii_lowercase();
    folded
}

/// Whether `fold(text)` contains `folded`. ASCII text without colour codes, which is the usual case, is
/// searched in place without making a folded copy.
pub(crate) fn has_folded(text: &str, folded: &str) -> bool {
    if folded.is_empty() || text.bytes().any(|byte| !byte.is_ascii() || byte == b'^') {
        return fold(text).contains(folded);
    }
    text.as_bytes().windows(folded.len()).any(|part| part.eq_ignore_ascii_case(folded.as_bytes()))
}

/// Folds text that has non-ASCII characters. Unicode decomposition (NFKD) is slow, so it is applied only to
/// the non-ASCII runs. The result is the same, because NFKD never moves a mark past an ASCII character.
fn fold_beyond_ascii<I: Iterator<Item = char>>(
    text: &str,
    fold_letter: impl Fn(char) -> I,
) -> CompactString {
    let mut folded = CompactString::with_capacity(text.len());
    let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii() == b.is_ascii());
    for run in runs.flat_map(str::from_utf8) {
        if run.is_ascii() {
            folded.push_str(run);
            continue;
        }
        for part in run.split_inclusive(spells_long_text) {
            let letters = part.trim_end_matches(spells_long_text);
            folded.extend(letters.nfkd().flat_map(&fold_letter));
            folded.push_str(&part[letters.len()..]);
        }
    }
    folded
}

/// Whether `c` decomposes into a word or a phrase, as `ﷺ` does into 18 letters. Folding leaves these
/// characters unchanged, which bounds the length of folded text.
fn spells_long_text(c: char) -> bool {
    matches!(
        c,
        '\u{321d}' | '\u{321e}' | '\u{327c}' | '\u{3300}'..='\u{3357}' | '\u{fdfa}' | '\u{fdfb}'
    )
}

fn fold_letter(c: char) -> impl Iterator<Item = char> {
    lower_case(c).filter(|&c| !is_accent(c)).map(base_letter)
}

fn lower_case(c: char) -> impl Iterator<Item = char> {
    // Converting to lower, upper and then lower case turns both `ẞ` and `ß` into `ss`, and `ς` into `σ`.
    c.to_lowercase().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}

/// Returns `text` without colour codes, invisible characters or extra spaces. Case and accents are kept.
/// Filters that ask for an exact value compare this form.
pub(crate) fn plain(text: &str) -> CompactString {
    if is_plain(text) { text.into() } else { single_spaced(&without_colours(&visible(text))) }
}

/// A quick test that returns true only if [`plain`] would leave `text` unchanged. Nearly all texts pass it.
fn is_plain(text: &str) -> bool {
    let is_kept = |c: char| c != '^' && !c.is_whitespace() && !is_invisible(c);
    text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'^')
        || text.split(' ').all(|word| !word.is_empty() && word.chars().all(is_kept))
}

/// Folds `text`, trims it and collapses runs of white space. Searches and the sort by name compare this form.
pub(crate) fn searchable(text: &str) -> CompactString {
    let folded = fold(text);
    // Nearly every text is already spaced like this, and testing that is much faster than copying the text.
    let is_word = |word: &[u8]| !word.is_empty() && word.iter().all(u8::is_ascii_graphic);
    if folded.as_bytes().split(|&byte| byte == b' ').all(is_word) {
        folded
    } else {
        single_spaced(&folded)
    }
}

pub(super) fn single_spaced(text: &str) -> CompactString {
    text.split_whitespace().flat_map(|word| [" ", word]).skip(1).collect()
}

/// Removes the colour codes `^1` and `^xF80`. Matching ignores these two kinds in every game and in every
/// query, whatever the server's [`super::Markup`] is.
fn without_colours(text: &str) -> CompactString {
    let mut runs = text.split('^');
    let mut kept = CompactString::with_capacity(text.len());
    kept.push_str(runs.next().unwrap_or_default());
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

/// Whether `c` is one of Unicode's default-ignorable code points, which are not drawn.
pub(super) fn is_invisible(c: char) -> bool {
    matches!(c,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
        | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
        | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}'
        | '\u{fff0}'..='\u{fff8}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}'
        | '\u{e0000}'..='\u{e0fff}')
}

/// Whether `c` is in one of Unicode's blocks of diacritical marks. Other combining marks, such as Indic vowel
/// signs, are part of a word's spelling, so folding keeps them.
fn is_accent(c: char) -> bool {
    matches!(c,
        '\u{300}'..='\u{36f}' | '\u{1ab0}'..='\u{1aff}' | '\u{1dc0}'..='\u{1dff}'
        | '\u{20d0}'..='\u{20ff}' | '\u{fe20}'..='\u{fe2f}')
}

/// Replaces a letter that has a stroke, a small capital, or a white letter on a black shape with its base
/// letter. Readers see these as styles of that letter, but Unicode decomposition leaves them unchanged.
fn base_letter(c: char) -> char {
    const STYLED: &str = "øłđħŧᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘꞯʀꜱᴛᴜᴠᴡʏᴢ";
    const BASE: &[u8] = b"oldhtabcdefghijklmnopqrstuvwyz";
    let nth_letter = |first: char| char::from(b'a' + (u32::from(c) - u32::from(first)) as u8);
    match c {
        '🅐'..='🅩' => nth_letter('🅐'),
        '🅰'..='🆉' => nth_letter('🅰'),
        'ø'..='ʟ' | 'ᴀ'..='ᴢ' | 'ꜰ'..='ꞯ' => {
            STYLED.chars().position(|styled| styled == c).map_or(c, |index| BASE[index].into())
        }
        _ => c,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::seeded_runner;

    #[test]
    fn the_short_cuts_change_no_result() {
        // U+05B0 and U+05B1 are Hebrew vowel points. They test marks that folding keeps and NFKD reorders.
        const TEXT: &str = "[aAbB^1 éÉẞＡ\u{301}\u{5b0}\u{5b1}\u{200b}]{0,8}|[aAbB ]{0,8}";
        let agree = |(text, wanted): (String, String)| {
            let whole = without_colours(&visible(&text));
            let whole: String = whole.nfkd().flat_map(fold_letter).collect();
            assert_eq!(fold(&text), whole);
            assert_eq!(plain(&text), single_spaced(&without_colours(&visible(&text))));
            assert_eq!(searchable(&text), single_spaced(&whole));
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
            ("ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘꞯʀꜱᴛᴜᴠᴡxʏᴢ", "abcdefghijklmnopqrstuvwxyz"),
            ("🅐🅩 🅰🆉 ŁĐĦŦ", "az az ldht"),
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
    fn no_character_folds_to_more_than_12_bytes() {
        let is_long = |c: &char| fold(c.encode_utf8(&mut [0; 4])).len() > 12;
        assert_eq!(Vec::from_iter(('\0'..='\u{2ffff}').filter(is_long).map(u32::from)), [0; 0]);
        assert_eq!(fold("Éﷺﷺé"), "eﷺﷺe");
    }

    #[test]
    fn no_letter_changes_when_it_is_folded_again() {
        for letter in ('\0'..='\u{1ffff}').filter(|c| c.is_alphabetic()) {
            let once = fold(&letter.to_string());
            assert_eq!(fold(&once), once, "{letter:?}");
        }
    }
}
