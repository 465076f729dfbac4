//! The addresses of pages.

use crate::model::{Game, Refusal};

pub(super) fn to_game(game: &Game) -> String {
    format!("/games/{}", game.to_path_segment())
}

pub(super) fn read_game(segment: &str) -> Result<Game, Refusal> {
    Game::from_path_segment(segment).map_err(Refusal::invalid)
}

/// A page's parameters. A form sends an empty one for each control that is not in use, and those
/// are left out.
#[derive(Clone, Default)]
pub(super) struct Parameters(pub Vec<(String, String)>);

impl Parameters {
    pub(super) fn read(text: &str) -> Self {
        let pairs = form_urlencoded::parse(text.as_bytes()).into_owned();
        Self(pairs.filter(|(_, value)| !value.trim().is_empty()).collect())
    }

    pub(super) fn encode(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish()
    }

    /// The first value, or nothing.
    pub(super) fn get(&self, name: &str) -> &str {
        self.0.iter().find(|(other, _)| other == name).map_or("", |(_, value)| value)
    }

    pub(super) fn filtered(&self, is_kept: impl Fn(&str, &str) -> bool) -> Self {
        Self(self.0.iter().filter(|(name, value)| is_kept(name, value)).cloned().collect())
    }

    /// The same page, with another value of one parameter.
    pub(super) fn link_with(&self, name: &str, value: &str) -> String {
        let mut changed = self.filtered(|other, _| other != name);
        changed.0.push((name.into(), value.into()));
        changed.link()
    }

    pub(super) fn link(&self) -> String {
        format!("?{}", self.encode())
    }
}
