//! Respells words that hide behind look-alike letters, such as `cheаts` with a Cyrillic `а`. The data on which
//! letters look alike is from Unicode's Technical Standard 39.
//!
//! Only a word that mixes alphabets, or has a letter that is not in common use, is respelt. An honest word
//! therefore never turns into a refused one: the Russian `сор` is not read as `cop`, nor `burn` as `bum`.

use std::collections::HashMap;
use std::sync::LazyLock;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use unicode_script::{Script, UnicodeScript};
use unicode_security::{GeneralSecurityProfile, skeleton};

use crate::model::plain;

/// The letters of one script, found by their skeleton, which is the same for letters that look alike.
struct Alphabet {
    script: Script,
    by_skeleton: HashMap<String, Vec<char>>,
}

static ALPHABETS: LazyLock<[Alphabet; 3]> = LazyLock::new(|| {
    [
        Alphabet::new(Script::Latin, "abcdefghijklmnopqrstuvwxyz"),
        Alphabet::new(Script::Cyrillic, "абвгдежзиклмнопрстуфхцчшщъыьэюяієјѕ"),
        Alphabet::new(Script::Greek, "αβγδεζηθικλμνξοπρστυφχψω"),
    ]
});

/// Returns `text` with its disguised words spelt in the Latin, the Cyrillic and the Greek alphabet. Returns
/// nothing if it has no such word.
pub(super) fn respellings(text: &str) -> Vec<String> {
    let text: String = plain(text).nfkd().collect();
    let words = || text.split_inclusive(|c| !is_letter(c) && !is_combining_mark(c));
    if !words().any(is_disguised) {
        return Vec::new();
    }
    let respell = |alphabet: &Alphabet| {
        let mut respelt = String::with_capacity(text.len());
        for word in words() {
            let is_disguised = is_disguised(word);
            respelt
                .extend(word.chars().map(|c| if is_disguised { alphabet.respell(c) } else { c }));
        }
        respelt
    };
    ALPHABETS.iter().map(respell).collect()
}

/// Whether `c` is a letter of an alphabet that has letters like the Latin ones. Honest text often has no space
/// between such a word and, say, a Chinese or a Korean one, so other scripts must not count as mixing.
fn is_letter(c: char) -> bool {
    use Script::{
        Armenian, Canadian_Aboriginal, Cherokee, Coptic, Cyrillic, Greek, Latin, Lisu, Tifinagh,
    };
    c.is_ascii_alphabetic()
        || (c.is_alphabetic()
            && matches!(
                c.script(),
                Latin
                    | Cyrillic
                    | Greek
                    | Armenian
                    | Canadian_Aboriginal
                    | Cherokee
                    | Coptic
                    | Lisu
                    | Tifinagh
            ))
}

fn is_disguised(word: &str) -> bool {
    let mut letters = word.chars().filter(|&c| is_letter(c));
    let Some(first) = letters.next().filter(|_| !word.is_ascii()) else { return false };
    let script = first.script();
    letters.any(|c| c.script() != script || !c.identifier_allowed()) || !first.identifier_allowed()
}

impl Alphabet {
    fn new(script: Script, lower_case: &str) -> Self {
        let mut by_skeleton = HashMap::<_, Vec<_>>::new();
        for letter in lower_case.chars().chain(lower_case.chars().flat_map(char::to_uppercase)) {
            by_skeleton.entry(skeleton_of(letter)).or_default().push(letter);
        }
        Self { script, by_skeleton }
    }

    /// Returns the letter of this alphabet that `c` looks like, or else `c`. Some letters look alike only as
    /// capitals, such as the Cyrillic `н` and the Latin `h`, so the capital is tried too.
    fn respell(&self, c: char) -> char {
        if !is_letter(c) || (c.script() == self.script && c.identifier_allowed()) {
            return c;
        }
        let find = |c: char| {
            // `l` and `I` have the same skeleton, so the letter's case decides between them.
            let letters = self.by_skeleton.get(&skeleton_of(c))?;
            letters.iter().copied().min_by_key(|letter| letter.is_uppercase() != c.is_uppercase())
        };
        find(c).or_else(|| c.to_uppercase().find_map(find)).unwrap_or(c)
    }
}

fn skeleton_of(c: char) -> String {
    skeleton(c.encode_utf8(&mut [0; 4])).collect()
}
