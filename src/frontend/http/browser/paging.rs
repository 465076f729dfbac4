//! Numbered pages. A visitor wants to know where they are and to go back, which a cursor cannot tell.

use std::ops::Range;

use super::link::Parameters;
use crate::model::Refusal;

/// A page is found by finding every row before it, so this bounds the work.
const DEEPEST: usize = 100_000;

#[derive(Clone, Copy)]
pub(super) struct Paging {
    /// From 1.
    number: usize,
    size: usize,
}

/// A page of a list whose length is known.
pub(super) struct Pager {
    pub paging: Paging,
    pub last: usize,
    /// The list has shrunk, and the page that was asked for is past its end.
    pub has_moved: bool,
    pub total: usize,
    parameters: Parameters,
}

impl Paging {
    pub(super) fn read(parameters: &Parameters, size: usize) -> Result<Self, Refusal> {
        let (text, deepest) = (parameters.get("page"), DEEPEST / size);
        let number = if text.is_empty() { Some(1) } else { text.parse().ok() };
        let number = number.filter(|number| (1..=deepest).contains(number)).ok_or_else(|| {
            Refusal::invalid(format_args!("the parameter \"page\" must be from 1 to {deepest}"))
        })?;
        Ok(Self { number, size })
    }

    pub(super) fn places(self) -> Range<usize> {
        (self.number - 1) * self.size..self.number * self.size
    }

    pub(super) fn among(self, total: usize, parameters: Parameters) -> Pager {
        let last = total.div_ceil(self.size).clamp(1, DEEPEST / self.size);
        let paging = Self { number: self.number.min(last), ..self };
        Pager { paging, last, has_moved: self.number > last && total > 0, total, parameters }
    }
}

impl Pager {
    pub(super) fn number(&self) -> usize {
        self.paging.number
    }

    pub(super) fn link(&self, number: impl ToString) -> String {
        self.parameters.link_with("page", &number.to_string())
    }

    /// The first and last row shown, counted from 1.
    pub(super) fn rows(&self) -> (usize, usize) {
        let places = self.paging.places();
        (places.start + 1, places.end.min(self.total))
    }
}
