//! The country and continent that an IP address is located in.

use serde::{Serialize, Serializer};
use strum::{EnumString, IntoStaticStr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct GeoLocation {
    pub country: Country,
    pub continent: Option<Continent>,
}

/// An ISO 3166 country code of two capital letters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Country([CountryLetter; 2]);

/// A letter is never zero, which lets `Option<Country>` be the same size as `Country`.
type CountryLetter = std::num::NonZeroU8;

impl Country {
    pub(crate) fn new(code: &str) -> Option<Self> {
        let letter = |byte: u8| CountryLetter::new(byte).filter(|_| byte.is_ascii_uppercase());
        let &[first, second] = code.as_bytes() else { return None };
        Some(Self([letter(first)?, letter(second)?]))
    }

    /// Returns the country's continent, for geolocation databases that give only a country. A country that
    /// spans two continents gets the one that GeoNames assigns, as it does in databases that give both.
    pub(crate) fn continent(self) -> Option<Continent> {
        let code = self.0.map(CountryLetter::get);
        let has = |countries: &str| countries.as_bytes().chunks(3).any(|it| it.starts_with(&code));
        COUNTRIES.iter().find(|(_, countries)| has(countries)).map(|&(continent, _)| continent)
    }
}

impl std::fmt::Display for Country {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [first, second] = self.0.map(|letter| char::from(letter.get()));
        write!(f, "{first}{second}")
    }
}

impl Serialize for Country {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(
    serde::Deserialize,
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    EnumString,
    IntoStaticStr,
    Serialize,
    schemars::JsonSchema,
)]
#[strum(serialize_all = "UPPERCASE")]
#[serde(rename_all = "UPPERCASE")]
#[schemars(inline)]
pub(crate) enum Continent {
    Af,
    An,
    As,
    Eu,
    Na,
    Oc,
    Sa,
}

const COUNTRIES: [(Continent, &str); 7] = [
    (
        Continent::Eu,
        "AD AL AT AX BA BE BG BY CH CY CZ DE DK EE ES EU FI FO FR GB GG GI GR HR HU IE IM IS IT JE \
         LI LT LU LV MC MD ME MK MT NL NO PL PT RO RS RU SE SI SJ SK SM UA VA XK",
    ),
    (
        Continent::Na,
        "AG AI AW BB BL BM BQ BS BZ CA CR CU CW DM DO GD GL GP GT HN HT JM KN KY LC MF MQ MS MX NI \
         PA PM PR SV SX TC TT US VC VG VI",
    ),
    (
        Continent::As,
        "AE AF AM AZ BD BH BN BT CC CN GE HK ID IL IN IO IQ IR JO JP KG KH KP KR KW KZ LA LB LK MM \
         MN MO MV MY NP OM PH PK PS QA SA SG SY TH TJ TM TR TW UZ VN YE",
    ),
    (Continent::Sa, "AR BO BR CL CO EC FK GF GY PE PY SR UY VE"),
    (
        Continent::Oc,
        "AS AU CK CX FJ FM GU KI MH MP NC NF NR NU NZ PF PG PN PW SB TK TL TO TV UM VU WF WS",
    ),
    (
        Continent::Af,
        "AO BF BI BJ BW CD CF CG CI CM CV DJ DZ EG EH ER ET GA GH GM GN GQ GW KE KM LR LS LY MA MG \
         ML MR MU MW MZ NA NE NG RE RW SC SD SH SL SN SO SS ST SZ TD TG TN TZ UG YT ZA ZM ZW",
    ),
    (Continent::An, "AQ BV GS HM TF"),
];

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_country_is_on_one_continent() {
        let codes: Vec<_> = COUNTRIES.iter().flat_map(|(_, codes)| codes.split(' ')).collect();
        // ISO 3166 has 249 codes. Geolocation databases also use XK (Kosovo) and EU.
        assert_eq!((codes.len(), BTreeSet::from_iter(&codes).len()), (251, 251));
        assert!(codes.iter().all(|code| Country::new(code).unwrap().continent().is_some()));
    }
}
