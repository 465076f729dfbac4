//! This folder's part of [`crate::fuzz`].

use super::link::{self, Parameters};
use super::paging::Paging;

pub(crate) fn page_address(text: &str) {
    if let Ok(game) = link::read_game(text) {
        assert_eq!(link::read_game(&game.to_path_segment()).ok(), Some(game));
    }
    let parameters = Parameters::read(text);
    assert_eq!(Parameters::read(&parameters.encode()).0, parameters.0);
    if let Ok(paging) = Paging::read(&parameters, 50) {
        assert!(paging.places().end <= 100_000);
    }
}
