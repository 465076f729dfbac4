//! The result of one benchmark, which is one row of the report.

use serde::Serialize;

use crate::table::Row;

/// The bound that a measurement's `result` should meet.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
    None,
}

#[derive(Serialize)]
pub(crate) struct Measurement {
    what: String,
    unit: &'static str,
    /// The median of Muster's values, in `unit`. `baseline` is the same for the baseline's values.
    muster: f64,
    baseline: Option<f64>,
    /// The median of the ratios of Muster to the baseline in each pair of runs. If there is no baseline, this
    /// is the measured value itself.
    result: f64,
    target: Target,
    met: bool,
}

impl Measurement {
    /// Compares Muster with a baseline. `muster` and `baseline` each hold one value for each pair of runs.
    pub(crate) fn ratio(
        what: &str,
        unit: &'static str,
        muster: &[f64],
        baseline: &[f64],
        target: Target,
    ) -> Self {
        let ratios: Vec<_> =
            muster.iter().zip(baseline).map(|(muster, baseline)| muster / baseline).collect();
        let measurement = Self::figure(what, unit, median(&ratios), target);
        Self { muster: median(muster), baseline: Some(median(baseline)), ..measurement }
    }

    pub(crate) fn speed(what: &str, muster: &[f64], baseline: &[f64], at_least: f64) -> Self {
        Self::ratio(what, "per CPU-second", muster, baseline, Target::AtLeast(at_least))
    }

    /// Creates a measurement that has no baseline.
    pub(crate) fn figure(what: &str, unit: &'static str, result: f64, target: Target) -> Self {
        let met = match target {
            Target::AtLeast(bound) => result >= bound,
            Target::AtMost(bound) => result <= bound,
            Target::None => true,
        };
        Self { what: what.into(), unit, muster: result, baseline: None, result, target, met }
    }
}

pub(crate) fn median(figures: &[f64]) -> f64 {
    let mut sorted = figures.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

impl Row for Measurement {
    const HEADER: &str = "WHAT\tMUSTER\tBASELINE\tUNIT\tRATIO\tTARGET";

    fn cells(&self) -> String {
        let figure = |figure: f64| format!("{figure:.*}", if figure < 100.0 { 2 } else { 0 });
        let (baseline, ratio) = self
            .baseline
            .map(|baseline| (figure(baseline), figure(self.result)))
            .unwrap_or_default();
        let verdict = if self.met { "met" } else { "MISSED" };
        let target = match self.target {
            Target::AtLeast(bound) => format!(">= {bound} {verdict}"),
            Target::AtMost(bound) => format!("<= {bound} {verdict}"),
            Target::None => String::new(),
        };
        format!(
            "{}\t{}\t{baseline}\t{}\t{ratio}\t{target}",
            self.what,
            figure(self.muster),
            self.unit
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_is_the_median_of_the_pairs_and_not_the_ratio_of_the_medians() {
        let measurement = Measurement::speed("", &[1.0, 4.0, 90.0], &[2.0, 100.0, 100.0], 0.6);
        assert_eq!((measurement.result, measurement.met), (0.5, false));
    }
}
