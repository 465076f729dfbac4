//! Produces the ways in which a player might read a server's text. Muster does not know which markup a game
//! hides, or which letters a font draws alike, so it searches every reading.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use unicode_normalization::char::decompose_compatible;

use super::look_alikes;

/// The characters that can start a match of [`MARKUP`]. Text that has none of them skips the regex.
const OPENERS: [char; 9] = ['^', '<', '[', '{', '§', '&', '$', '|', '~'];

/// Matches the colour codes and formatting tags that games allow in server text.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = [
        // The colour codes of Quake III and of games derived from it.
        r"\^(?:#[[:xdigit:]]{6}|x[[:xdigit:]]{3}|[^^ ])",
        // Unity's rich text, and Godot's BBCode.
        r"</?[a-z#][^<>]{0,64}>|\[/?[a-z#][^\[\]]{0,64}\]",
        // The remaining patterns are the codes of Minecraft, SA-MP, Trackmania, Warcraft and GTA, in that
        // order.
        r"[§&][0-9a-fk-or]",
        r"\{#?[[:xdigit:]]{6}\}",
        r"\$(?:[[:xdigit:]]{3}|[a-z])",
        r"\|(?:c[[:xdigit:]]{8}|r)",
        r"~[a-z]~",
    ];
    Regex::new(&format!("(?i){}", kinds.join("|"))).expect("the pattern is valid")
});

/// Calls `search` with each reading of `text`, and returns its first result. Plain ASCII text has only one
/// reading.
pub(super) fn find_map<T>(text: &str, mut search: impl FnMut(&str) -> Option<T>) -> Option<T> {
    // Folding removes the commonest colour codes, so a space in place of `^` gives the text as it was sent.
    let by_markup = text
        .contains(OPENERS)
        .then(|| [Cow::from(text.replace('^', " ")), MARKUP.replace_all(text, "")]);
    std::iter::once(Cow::from(text)).chain(by_markup.into_iter().flatten()).find_map(|text| {
        let found = search(&text);
        if found.is_some() || text.is_ascii() {
            return found;
        }
        let spaced =
            text.contains(is_lettered_symbol).then(|| text.replace(is_lettered_symbol, " "));
        let respelt = look_alikes::respellings(spaced.as_deref().unwrap_or(&text));
        spaced.iter().chain(&respelt).find_map(|reading| search(reading))
    })
}

/// Whether `c` is a symbol that folds to letters, as `™` does to `tm`. Those letters would otherwise become part
/// of the word beside the symbol.
fn is_lettered_symbol(c: char) -> bool {
    let mut has_letters = false;
    if !c.is_ascii() && !c.is_alphabetic() {
        decompose_compatible(c, |part| has_letters |= part.is_alphabetic());
    }
    has_letters
}
