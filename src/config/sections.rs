//! Holds the settings sections that protocols define, such as `[quake3]`. Each section's type is declared in
//! its protocol's folder, which `config` cannot import, so the values are stored here type-erased.

use std::any::Any;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::de::ValueDeserializer;

type SectionError = serde_path_to_error::Error<toml::de::Error>;

/// A protocol's own section of the settings file.
pub(crate) trait ProtocolSection:
    Default + Serialize + DeserializeOwned + Send + Sync + 'static
{
    /// The section's name in the settings file: `quake3` for `[quake3]`.
    const NAME: &str;
}

/// A type-erased parser for one [`ProtocolSection`] type.
#[derive(Clone, Copy)]
pub(crate) struct SectionReader {
    pub(super) name: &'static str,
    /// Parses the section. If it is given `None`, because the file lacks the section, it returns the
    /// defaults.
    pub(super) read: fn(Option<ValueDeserializer<'_>>) -> Result<ParsedSection, SectionError>,
}

impl SectionReader {
    pub(crate) const fn of<S: ProtocolSection>() -> Self {
        Self { name: S::NAME, read: read::<S> }
    }
}

fn read<S: ProtocolSection>(
    text: Option<ValueDeserializer<'_>>,
) -> Result<ParsedSection, SectionError> {
    let section: S = text.map(serde_path_to_error::deserialize).transpose()?.unwrap_or_default();
    let value = toml::Value::try_from(&section).expect("what TOML gave, TOML can hold");
    Ok(ParsedSection { name: S::NAME, value, typed: Arc::new(section) })
}

#[derive(Clone, Debug)]
pub(super) struct ParsedSection {
    name: &'static str,
    /// The section as TOML, so that it can be printed and compared without knowing its type.
    value: toml::Value,
    typed: Arc<dyn Any + Send + Sync>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ProtocolSections(pub(super) Vec<ParsedSection>);

impl ProtocolSections {
    /// Returns the section of type `S`, or `None` if the settings were parsed without a [`SectionReader`] for
    /// `S`.
    pub(crate) fn get<S: ProtocolSection>(&self) -> Option<&S> {
        self.0.iter().find_map(|section| section.typed.downcast_ref())
    }

    pub(super) fn to_table(&self) -> toml::Table {
        self.0.iter().map(|section| (section.name.into(), section.value.clone())).collect()
    }
}

impl PartialEq for ProtocolSections {
    fn eq(&self, other: &Self) -> bool {
        self.to_table() == other.to_table()
    }
}
