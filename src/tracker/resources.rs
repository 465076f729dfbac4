//! What a front end builds from its settings and from the files that they name.

use std::sync::Arc;

use anyhow::Result;

use crate::accounts::Verifiers;
use crate::config::Settings;
use crate::directory::DisplaySettings;
use crate::geoip::AsnDatabase;
use crate::site::Site;

pub(crate) struct Resources {
    pub display_settings: DisplaySettings,
    pub asn_database: Option<Arc<AsnDatabase>>,
    pub verifiers: Verifiers,
    pub site: Site,
}

impl Resources {
    /// Reads all the files, which may block for seconds. A start, a reload and `muster check-config` all use this,
    /// so they refuse the same mistakes.
    pub(crate) fn load(settings: &Settings) -> Result<Self> {
        crate::acme::trusted_pem(&settings.tls.acme)?;
        Ok(Self {
            display_settings: DisplaySettings::load(settings)?,
            asn_database: AsnDatabase::load(settings)?,
            verifiers: Verifiers::load(settings)?,
            site: Site::load(settings)?,
        })
    }
}
