//! The sections of the settings that protocols bring, such as `[quake3]`. Their types live with
//! their protocols, so this module holds them without knowing them.

use std::any::Any;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::de::ValueDeserializer;

type Error = serde_path_to_error::Error<toml::de::Error>;

pub(crate) trait Section:
    Default + Serialize + DeserializeOwned + Send + Sync + 'static
{
    /// What stands between the brackets.
    const NAME: &str;
}

/// Reads one kind of [`Section`].
#[derive(Clone, Copy)]
pub(crate) struct SectionReader {
    pub(super) name: &'static str,
    /// Given `None`, it makes the section's defaults.
    pub(super) read: fn(Option<ValueDeserializer<'_>>) -> Result<ReadSection, Error>,
}

impl SectionReader {
    pub(crate) const fn of<S: Section>() -> Self {
        Self { name: S::NAME, read: read::<S> }
    }
}

fn read<S: Section>(text: Option<ValueDeserializer<'_>>) -> Result<ReadSection, Error> {
    let section: S = text.map(serde_path_to_error::deserialize).transpose()?.unwrap_or_default();
    let value = toml::Value::try_from(&section).expect("what TOML gave, TOML can hold");
    Ok(ReadSection { name: S::NAME, value, typed: Arc::new(section) })
}

#[derive(Clone, Debug)]
pub(super) struct ReadSection {
    name: &'static str,
    /// For printing and comparing.
    value: toml::Value,
    typed: Arc<dyn Any + Send + Sync>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Sections(pub(super) Vec<ReadSection>);

impl Sections {
    /// `None` if the settings were read without this section's reader.
    pub(crate) fn get<S: Section>(&self) -> Option<&S> {
        self.0.iter().find_map(|section| section.typed.downcast_ref())
    }

    pub(super) fn to_table(&self) -> toml::Table {
        self.0.iter().map(|section| (section.name.into(), section.value.clone())).collect()
    }
}

impl PartialEq for Sections {
    fn eq(&self, other: &Self) -> bool {
        self.to_table() == other.to_table()
    }
}
