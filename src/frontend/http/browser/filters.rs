//! The controls above a game's list: its menus, its check boxes, and the labels of the filters in use.

use std::cmp::Ordering;

use super::display::grouped;
use super::link::UrlParameters;
use crate::directory::{Menu, MenuOption};
use crate::model::{Markup, plain, shown};

const MOST_FILTERS_SHOWN: usize = 32;
/// The filter check boxes, each as its URL parameter, the parameter's value when ticked, and its label.
const CHECKS: [(&str, &str, &str); 5] = [
    ("not_empty", "true", "Has players"),
    ("not_full", "true", "Has room"),
    ("password", "false", "No password"),
    ("reachable", "true", "Reachable"),
    ("favourites", "true", "Favourites"),
];
const MENUS: [(&str, &str); 5] = [
    ("map", "Map"),
    ("mode", "Mode"),
    ("version", "Version"),
    ("tag", "Tag"),
    ("country", "Country"),
];
/// The URL parameters that stay when the visitor removes all filters.
const NOT_FILTERS: [&str; 2] = ["sort", "limit"];

pub(super) struct FilterControls {
    /// The page's URL parameters, except those that select a position in the list.
    pub parameters: UrlParameters,
    pub menus: Vec<Menu>,
    pub is_checked: bool,
}

/// A drop-down menu that filters the list by one field.
pub(super) struct FilterMenu {
    pub name: &'static str,
    pub label: &'static str,
    pub options: Vec<FilterOption>,
    pub has_more: bool,
}

pub(super) struct FilterOption {
    pub value: String,
    pub text: String,
    pub is_selected: bool,
}

impl FilterControls {
    /// Returns the menus that have options. Options are sorted by their text instead of by count, so that they
    /// do not move when the counts change.
    pub(super) fn menus(&self) -> impl Iterator<Item = FilterMenu> {
        let menu = |((name, label), Menu { options, has_more }): ((_, _), &Menu)| {
            let chosen = self.choice(name).map(|value| match name {
                "country" => value.to_ascii_uppercase().into(),
                _ => plain(value),
            });
            let option = |MenuOption { value, label, servers }: &MenuOption| FilterOption {
                value: value.to_string(),
                text: format!("{label} ({})", grouped(servers)),
                is_selected: chosen.as_ref() == Some(value),
            };
            let mut options: Vec<_> = options.iter().map(option).collect();
            if let Some(value) = chosen.filter(|_| options.iter().all(|it| !it.is_selected)) {
                options.push(FilterOption {
                    text: value.to_string(),
                    value: value.into(),
                    is_selected: true,
                });
            }
            options.sort_by(|a, b| natural_order(&a.value, &b.value));
            FilterMenu { name, label, options, has_more: *has_more }
        };
        MENUS.into_iter().zip(&self.menus).map(menu).filter(|menu| !menu.options.is_empty())
    }

    /// Returns the check boxes to show. `Reachable` is included only if the game has checks, or if that filter
    /// is already in use.
    pub(super) fn checks(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        let is_offered = self.is_checked || !self.parameters.get("reachable").is_empty();
        CHECKS.into_iter().filter(move |&(name, ..)| name != "reachable" || is_offered)
    }

    /// Returns the URL parameters that no form control represents. The form includes them as hidden inputs,
    /// so that submitting it keeps them.
    pub(super) fn carried(&self) -> Vec<(String, String)> {
        let has_control = |name: &str, value: &str| {
            ["search", "sort"].contains(&name)
                || (MENUS.iter().any(|&(menu, _)| menu == name) && self.choice(name).is_some())
                || CHECKS.iter().any(|&(check, ticked, _)| (check, ticked) == (name, value))
        };
        self.parameters.filtered(|name, value| !has_control(name, value)).0
    }

    /// Returns a label for each filter in use, with a link to the same list without that filter.
    pub(super) fn in_use(&self) -> Vec<(String, String)> {
        let all: Vec<_> =
            self.parameters.0.iter().map(|pair| (label(&pair.0, &pair.1), pair)).collect();
        let mut links: Vec<(String, String)> = Vec::new();
        for (removed, (name, _)) in &all {
            // Each link repeats all the other parameters, so without a limit the page's size would be quadratic
            // in the number of parameters.
            let is_new =
                links.len() < MOST_FILTERS_SHOWN && links.iter().all(|(it, _)| it != removed);
            if is_new && !NOT_FILTERS.contains(&name.as_str()) {
                let kept =
                    all.iter().filter(|(label, _)| label != removed).map(|&(_, pair)| pair.clone());
                links.push((removed.clone(), UrlParameters(kept.collect()).link()));
            }
        }
        links
    }

    pub(super) fn without_filters(&self) -> String {
        self.parameters.filtered(|name, _| NOT_FILTERS.contains(&name)).link()
    }

    /// Returns the value that the menu `name` stands for. A menu cannot show several values, so it stands for
    /// none of them if the URL has more than one.
    fn choice(&self, name: &str) -> Option<&str> {
        let mut values = self.parameters.0.iter().filter(|(other, _)| other == name);
        values.next().filter(|_| values.next().is_none()).map(|(_, value)| value.as_str())
    }
}

/// Returns the text shown for a filter in use. Filters that have the same label are removed by a single link.
fn label(name: &str, value: &str) -> String {
    let check = CHECKS.iter().find(|&&(check, ticked, _)| check == name && ticked == value);
    match (name, check) {
        (_, Some(&(.., label))) => label.into(),
        ("server" | "id", _) => "Only the servers in the link".into(),
        ("q", _) => format!("name: {}", shown(value, Markup::None)),
        _ => format!("{}: {}", name.replace('_', " "), shown(value, Markup::None)),
    }
}

/// Compares texts without regard to ASCII case, and runs of digits by their value, so that 1.2 precedes 1.10.
fn natural_order(a: &str, b: &str) -> Ordering {
    fn key(text: &str) -> impl Iterator<Item = (u8, usize, &[u8])> {
        text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()).map(|run| {
            let zeros = run.iter().take_while(|&&byte| byte == b'0').count();
            match run[0].is_ascii_digit() {
                true => (b'0', run.len() - zeros, &run[zeros..]),
                false => (run[0].to_ascii_lowercase(), 0, &[][..]),
            }
        })
    }
    key(a).cmp(key(b))
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_in_a_text_are_ordered_by_their_value() {
        let sorted = ["1.2", "1.02b", "1.10", "2.0", "10", "dm2", "DM10", "é"];
        assert!(sorted.is_sorted_by(|a, b| super::natural_order(a, b).is_lt()));
    }
}
