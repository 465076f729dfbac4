//! A range of numbers, which the parameters `meta_min.KEY` and `meta_max.KEY` ask a `meta` value to be in.

use std::hash::{Hash, Hasher};

use super::row::meta_value;

/// A range that includes both of its ends. Neither end is NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct NumberRange {
    pub min: f64,
    pub max: f64,
}

impl NumberRange {
    pub(super) const ALL: Self = Self { min: f64::MIN, max: f64::MAX };

    /// NaN, which stands for a value that is missing or is not a number, is in no range.
    pub(super) fn contains(self, number: f64) -> bool {
        (self.min <= number) & (number <= self.max)
    }
}

impl Eq for NumberRange {}

impl Hash for NumberRange {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // Adding zero turns -0 into 0. The two are equal, so they must have the same hash.
        [self.min, self.max].map(|end| (end + 0.0).to_bits()).hash(state);
    }
}

/// Returns the number under `key` in a row's `meta` pairs, or NaN if there is none.
pub(super) fn number_in(pairs: &str, key: &str) -> f64 {
    meta_value(pairs, key).and_then(decimal).unwrap_or(f64::NAN)
}

/// Parses a decimal number, such as `1200` or `-0.5`.
pub(super) fn decimal(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

/// If a parameter's name looks like an attempt to compare a `meta` value with a number, returns the parameter that
/// does that. A URL such as `?meta.skill>=1000` has the name `meta.skill>`.
pub(super) fn parameter_meant_by(name: &str) -> Option<String> {
    const SIGNS: [(&str, &[&str]); 2] = [
        ("meta_min", &[">", "\u{2265}", "[gt]", "[gte]", "[min]", "__gt", "__gte"]),
        ("meta_max", &["<", "\u{2264}", "[lt]", "[lte]", "[max]", "__lt", "__lte"]),
    ];
    let comparison = name.strip_prefix("meta.")?;
    SIGNS.iter().find_map(|(parameter, signs)| {
        let mut splits = signs.iter().filter_map(|sign| comparison.split_once(sign));
        let (key, _) = splits.find(|(_, rest)| {
            let bound = rest.trim_start_matches('=').trim();
            bound.is_empty() || decimal(bound).is_some()
        })?;
        Some(format!("{parameter}.{}", key.trim_end()))
    })
}
