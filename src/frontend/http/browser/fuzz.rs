//! The fuzzing entry point for the server browser's URL parsing. [`crate::fuzz`] calls it.

use super::link::{self, UrlParameters};
use super::paging::NumberedPage;

pub(crate) fn page_address(text: &str) {
    if let Ok(game) = link::read_game(text) {
        assert_eq!(link::read_game(&game.to_path_segment()).ok(), Some(game));
    }
    let parameters = UrlParameters::read(text);
    assert_eq!(UrlParameters::read(&parameters.encode()).0, parameters.0);
    if let Ok(paging) = NumberedPage::read(&parameters, 50) {
        assert!(paging.positions().end <= 100_000);
    }
}

pub(crate) fn submission_form(body: &[u8]) {
    let _ = super::submission::AddressForm::read(body).to_target();
}
