//! Tests which texts a rule's word is found in, and which honest texts it is not found in.

use std::sync::Arc;

use super::{RuleWord, WordIndex};
use crate::model::{RandomId, Timestamp};
use crate::moderation::WordRule;

fn rule(word: &str) -> Arc<WordRule> {
    let (id, word) = (RandomId::generate(), word.to_owned().try_into().unwrap());
    let (reason, author) = Default::default();
    Arc::new(WordRule { id, word, reason, author, created_at: Timestamp(0), game: None })
}

#[track_caller]
fn check(word: &str, refused: &[&str], allowed: &[&str]) {
    let mut index = WordIndex::default();
    index.insert(&rule(word));
    let is_refused = |text: &&&str| index.find(text, |_| true).is_some();
    assert_eq!(refused.iter().find(|text| !is_refused(text)), None, "{word} misses a text");
    assert_eq!(allowed.iter().find(is_refused), None, "{word} hits an honest text");
}

#[test]
fn a_word_is_found_as_sent_and_under_any_markup() {
    let refused = [
        "free ^dcheats",
        "free^1cheats",
        "^cheats",
        "che^#ff8800ats",
        "che<color=#f00>ats</COLOR>",
        "<cheats>",
        "che[b]a[/b]ts",
        "[EU]cheats",
        "§cche&lats",
        "che{FF0000}ats",
        "$f00che$oats",
        "|cffff0000che|rats",
        "che~r~ats",
        "dm_cheats2",
    ];
    check("cheats", &refused, &["anti^1cheatsy", "che < ats", "che & ats", "che^ ats", "escheats"]);
}

#[test]
fn styled_letters_symbols_and_look_alikes_do_not_hide_a_word() {
    let refused = [
        "ᴄʜᴇᴀᴛs",
        "🅲🅷🅴🅰🆃🆂",
        "Cheats™",
        "№cheats",
        "cheаts",
        "СНЕАТS",
        "снеатs",
        "CHΕΑΤS",
        "cheɑts",
        "ᏟᎻᎬᎪᎢS",
        "chе^1\u{200b}áts™",
    ];
    check("cheats", &refused, &["cheаtsy"]);
    check("idiot", &["ІDІOT", "іdіоt"], &[]);
    check("сука", &["cyкa", "CУKA"], &["cyka", "сукас"]);
}

#[test]
fn an_honest_word_is_never_read_as_another() {
    check("cop", &[], &["сор", "СОР", "сор and mixеd"]);
    check("bum", &[], &["burn", "burn é"]);
    check("porn", &[], &["þorn"]);
    check("lol", &[], &["101", "IoI"]);
    check("хер", &[], &["xep", "免费xep下载", "서버xep"]);
}

#[test]
fn a_rule_with_an_accent_means_that_word() {
    check("hård", &["HÅRD PvE", "ha\u{30a}rd", "hårԁ"], &["Hard PvE", "härd"]);
    check("hard", &["Hard", "hård"], &[]);
    check("søg", &["SØG"], &["sog"]);
}

#[test]
fn a_rule_may_have_spaces_digits_and_symbols() {
    let refused = ["FREE  skins!", "free_skins", "[free|skins]", "get free ★ skins"];
    check(
        " Free \t skins",
        &refused,
        &["free", "skins free", "carefree skins", "free skinsuits", "free 2 skins"],
    );
    check("h4x", &["H4X", "no_h4x!"], &["h4", "sh4x", "h44x", "h 4 x"]);
    check("1488", &["clan 1488", "x1488x"], &["14880", "21488", "14 88"]);
    check("a$$", &["big A$$!"], &["a", "a $ $", "la$$"]);
    check("s&m", &["S&M club"], &["Bob's M server"]);
    check("🖕", &["hi🖕"], &["hi"]);
}

#[test]
fn a_word_is_found_in_a_script_without_spaces() {
    check("外挂", &["免费外挂下载", "外挂"], &["外面挂", "外"]);
    check("โกง", &["เซิร์ฟโกงฟรี"], &["โก"]);
    check("チート", &["無料チートあり", "ﾁｰﾄ"], &["チートス", "チト"]);
    check("cheats", &["免费cheats下载"], &[]);
    check("日", &["日", "a 日!"], &["日本", "生日"]);
}

#[test]
fn removing_a_rule_leaves_those_that_begin_alike() {
    let (mut index, rules) =
        (WordIndex::default(), ["free", "free skins", "free skins now", "hård"].map(rule));
    rules.iter().for_each(|rule| index.insert(rule));
    for (number, removed) in rules.iter().enumerate() {
        assert_eq!(index.find("free skins now, hård", |_| true), Some(removed));
        index.remove(removed);
        assert_eq!(index.rules().count(), rules.len() - 1 - number);
    }
    assert!(index.is_empty());
}

#[test]
fn the_limit_counts_the_characters_as_they_are_stored() {
    assert_eq!(RuleWord::try_from("ẞ".repeat(32)).unwrap().as_str(), "s".repeat(64));
    assert_eq!(RuleWord::try_from("Å".repeat(64)).unwrap().as_str(), "å".repeat(64));
    for invalid in [&"ẞ".repeat(33), "", " \u{200b}^1", "a\0b"] {
        assert!(RuleWord::try_from(invalid.to_owned()).is_err(), "{invalid:?}");
    }
}
