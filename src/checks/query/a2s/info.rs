//! Reads A2S's two kinds of info. Numbers are little-endian, and a text ends with a zero byte. Whatever follows the
//! counts of players may be missing.

use crate::checks::query::Answer;
use crate::checks::query::answer::{count, text};

const THE_SHIP: u16 = 2400;
const RUST: u32 = 252_490;

/// The flags that announce the extra fields, in the order of those fields.
const HAS_GAME_PORT: u8 = 0x80;
const HAS_STEAM_ID: u8 = 0x10;
const HAS_SPECTATOR_PORT: u8 = 0x40;
const HAS_KEYWORDS: u8 = 0x20;
const HAS_GAME_ID: u8 = 0x01;

/// The bytes of a message that have not been read yet.
pub(super) struct Reader<'a>(pub &'a [u8]);

impl Reader<'_> {
    pub(super) fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub(super) fn skip(&mut self, bytes: usize) -> Option<()> {
        self.0.split_off(..bytes).map(drop)
    }

    pub(super) fn text(&mut self) -> Option<String> {
        let bytes = self.0.split_off(..self.0.iter().position(|&byte| byte == 0)?)?;
        self.skip(1).map(|()| text(bytes))
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }
}

/// Reads the info of Source, and of every game that uses Steamworks.
pub(super) fn read(body: &[u8]) -> Option<Answer> {
    let reader = &mut Reader(body);
    let _protocol = reader.byte()?;
    let [name, map, _folder, game] =
        [reader.text()?, reader.text()?, reader.text()?, reader.text()?];
    let app = u16::from_le_bytes(reader.array()?);
    let mut answer = with_counts(reader, name, map, game)?;
    read_details(reader, app, &mut answer);
    Some(answer)
}

fn read_details(reader: &mut Reader<'_>, app: u16, answer: &mut Answer) -> Option<()> {
    answer.bots = Some(reader.byte()?.into());
    let [_kind, _system, password, _anti_cheat] = reader.array()?;
    answer.password = Some(password != 0);
    reader.skip(if app == THE_SHIP { 3 } else { 0 })?;
    answer.version = Some(reader.text()?);

    let flags = reader.byte()?;
    let has = |flag: u8| flags & flag != 0;
    reader.skip(2 * usize::from(has(HAS_GAME_PORT)) + 8 * usize::from(has(HAS_STEAM_ID)))?;
    if has(HAS_SPECTATOR_PORT) {
        reader.skip(2).and_then(|()| reader.text())?;
    }
    if has(HAS_KEYWORDS) {
        answer.tags = reader.text()?.split(',').map(String::from).collect();
    }
    // The low 24 bits of the game's id are its whole app id.
    if has(HAS_GAME_ID) && u32::from_le_bytes(reader.array()?) & 0xff_ffff == RUST {
        take_rust_counts(answer);
    }
    Some(())
}

/// Rust has servers with more than 255 players, so it puts its counts in the keywords `cpN` and `mpN`.
fn take_rust_counts(Answer { tags, players, max_players, .. }: &mut Answer) {
    for (prefix, field) in [("cp", players), ("mp", max_players)] {
        tags.retain(|tag| {
            let number = tag.strip_prefix(prefix).and_then(|digits| digits.parse::<u32>().ok());
            number.inspect(|&number| *field = count(number)).is_none()
        });
    }
}

/// Reads the info that old GoldSrc servers send.
pub(super) fn read_goldsrc(body: &[u8]) -> Option<Answer> {
    let reader = &mut Reader(body);
    let [_address, name, map, _folder, game] =
        [reader.text()?, reader.text()?, reader.text()?, reader.text()?, reader.text()?];
    let mut answer = with_counts(reader, name, map, game)?;
    read_goldsrc_details(reader, &mut answer);
    Some(answer)
}

fn read_goldsrc_details(reader: &mut Reader<'_>, answer: &mut Answer) -> Option<()> {
    /// A zero byte, the mod's version and size, and two flags.
    const MOD_NUMBERS: usize = 11;
    let [_protocol, _kind, _system, password, is_mod] = reader.array()?;
    answer.password = Some(password != 0);
    // Some servers say that they are a mod, and then do not describe it.
    if is_mod != 0 && reader.0.len() > 2 {
        let [_site, _download] = [reader.text()?, reader.text()?];
        reader.skip(MOD_NUMBERS)?;
    }
    let [_anti_cheat, bots] = reader.array()?;
    answer.bots = Some(bots.into());
    Some(())
}

fn with_counts(reader: &mut Reader<'_>, name: String, map: String, game: String) -> Option<Answer> {
    let [players, max_players] = reader.array()?.map(u16::from);
    Some(Answer {
        name,
        map: Some(map),
        mode: Some(game),
        players,
        max_players,
        ..Answer::default()
    })
}
