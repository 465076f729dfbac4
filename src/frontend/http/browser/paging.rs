//! Pagination by page number. The API uses cursors, but a cursor cannot show visitors which page they are on
//! or take them to the previous one.

use std::ops::Range;

use super::link::UrlParameters;
use crate::model::Refusal;

/// The furthest row that page numbers can reach. Finding a page means finding every row before it, so this
/// limits the work for one request.
const DEEPEST: usize = 100_000;

/// The requested page of a list: its number, and how many rows each page has.
#[derive(Clone, Copy)]
pub(super) struct NumberedPage {
    /// The page number, starting at 1.
    number: usize,
    size: usize,
}

/// The data for the pagination links, which is computed once the length of the list is known.
pub(super) struct Pager {
    pub paging: NumberedPage,
    pub last: usize,
    /// True if the requested page is past the end of the list, usually because the list has shrunk. The last
    /// page is shown instead.
    pub was_past_end: bool,
    pub total: usize,
    parameters: UrlParameters,
}

impl NumberedPage {
    pub(super) fn read(parameters: &UrlParameters, size: usize) -> Result<Self, Refusal> {
        let (text, deepest) = (parameters.get("page"), DEEPEST / size);
        let number = if text.is_empty() { Some(1) } else { text.parse().ok() };
        let number = number.filter(|number| (1..=deepest).contains(number)).ok_or_else(|| {
            Refusal::invalid(format_args!("the parameter \"page\" must be from 1 to {deepest}"))
        })?;
        Ok(Self { number, size })
    }

    pub(super) fn positions(self) -> Range<usize> {
        (self.number - 1) * self.size..self.number * self.size
    }

    /// Returns the pager for a list of `total` rows. A page number past the end is reduced to the last page.
    pub(super) fn into_pager(self, total: usize, parameters: UrlParameters) -> Pager {
        let last = total.div_ceil(self.size).clamp(1, DEEPEST / self.size);
        let paging = Self { number: self.number.min(last), ..self };
        Pager { paging, last, was_past_end: self.number > last && total > 0, total, parameters }
    }
}

impl Pager {
    pub(super) fn number(&self) -> usize {
        self.paging.number
    }

    pub(super) fn link(&self, number: impl ToString) -> String {
        self.parameters.link_with("page", &number.to_string())
    }

    /// Returns the numbers of the first and last rows on this page, counting from 1.
    pub(super) fn rows(&self) -> (usize, usize) {
        let positions = self.paging.positions();
        (positions.start + 1, positions.end.min(self.total))
    }
}
