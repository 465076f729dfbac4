//! Reads the settings from the file, the flags and the environment, and validates them.

use std::collections::HashSet;
use std::hash::Hash;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Deserializer, de};
use toml::de::DeTable;

use super::{
    AdminToken, LogFormat, OptionalAddress, ProtocolSections, ProxyMode, SectionReader, Settings,
};
use crate::model::{BoundedText, Game, Hostname, Secret};

const TTLS: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(30 * 86_400);

/// The flags that override the settings file.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Settings")]
pub(crate) struct SettingsFlags {
    /// A TOML file of settings
    #[arg(long, global = true, env = "MUSTER_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Get and renew a certificate for these names, separated by commas, and listen on ports 80 and 443. This accepts the
    /// terms of Let's Encrypt
    #[arg(long, global = true, env = "MUSTER_DOMAIN", value_name = "NAME", value_delimiter = ',')]
    domain: Option<Vec<Hostname>>,
    /// Directory for the embedded store, generated admin token and certificate [default: muster-data]
    #[arg(long, global = true, env = "MUSTER_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// UDP addresses to listen on, separated by commas [default: 0.0.0.0:18444,0.0.0.0:27950]
    #[arg(long, global = true, env = "MUSTER_UDP", value_name = "IP:PORT", value_delimiter = ',')]
    udp: Option<Vec<SocketAddr>>,
    /// Address for HTTP, or false to turn it off [default: 0.0.0.0:8080]
    #[arg(long, global = true, env = "MUSTER_HTTP", value_name = "IP:PORT")]
    http: Option<OptionalAddress>,
    /// Address for HTTPS and HTTP/3, or false to turn them off [default: 0.0.0.0:8443]
    #[arg(long, global = true, env = "MUSTER_HTTPS", value_name = "IP:PORT")]
    https: Option<OptionalAddress>,
    /// Address of the admin API, the console and /metrics [default: 127.0.0.1:9180]
    #[arg(long, global = true, env = "MUSTER_ADMIN", value_name = "IP:PORT")]
    admin: Option<SocketAddr>,
    /// Keep servers in Redis, at a redis://, redis+cluster:// or redis+sentinel:// URL
    // The URL is parsed in `apply` and not by clap, which would print an invalid URL, including its password.
    #[arg(long, global = true, env = "MUSTER_REDIS", value_name = "URL", hide_env_values = true)]
    redis: Option<Secret>,
    /// Keep history and watched servers at a postgres:// or sqlite: URL [default: a file in the data directory]
    #[arg(
        long,
        global = true,
        env = "MUSTER_DATABASE",
        value_name = "URL",
        hide_env_values = true
    )]
    database: Option<Secret>,
    /// Secrets for tickets and cookies, separated by commas; the first signs, and all verify
    #[arg(
        long,
        global = true,
        env = "MUSTER_SECRETS",
        value_delimiter = ',',
        hide_env_values = true
    )]
    secrets: Option<Vec<Secret>>,
    /// A token for the admin API
    #[arg(
        long,
        global = true,
        env = "MUSTER_ADMIN_TOKEN",
        value_name = "TOKEN",
        hide_env_values = true
    )]
    admin_token: Option<Secret>,
    /// The secret of each entry in [[relays]] that has none
    #[arg(
        long,
        global = true,
        env = "MUSTER_RELAY_SECRET",
        value_name = "SECRET",
        hide_env_values = true
    )]
    relay_secret: Option<Secret>,
    /// The format of log lines [default: text]
    #[arg(long, global = true, env = "MUSTER_LOG_FORMAT", value_name = "FORMAT")]
    pub log_format: Option<LogFormat>,
}

impl SettingsFlags {
    pub(crate) fn admin_token(&self) -> Option<&Secret> {
        self.admin_token.as_ref()
    }

    /// Reads the settings file, applies the flags on top of it, and validates the result.
    pub(crate) fn load(&self, sections: &[SectionReader]) -> Result<Settings> {
        let settings = self.read(sections)?;
        validate(&settings)?;
        Ok(settings)
    }

    /// Reads the settings as [`Self::load`] does, but does not validate that a front end could run with them.
    pub(crate) fn read(&self, sections: &[SectionReader]) -> Result<Settings> {
        let mut settings = match &self.config {
            Some(path) => std::fs::read_to_string(path)
                .map_err(anyhow::Error::from)
                .and_then(|text| parse(&text, sections))
                .with_context(|| format!("settings file {}", path.display()))?,
            None => parse("", sections)?,
        };
        self.clone().apply(&mut settings)?;
        Ok(settings)
    }

    fn apply(self, settings: &mut Settings) -> Result<()> {
        fn set<T>(setting: &mut T, flag: Option<T>) {
            if let Some(value) = flag {
                *setting = value;
            }
        }
        set(&mut settings.data_dir, self.data_dir);
        set(&mut settings.listen.udp, self.udp);
        set(&mut settings.tls.acme.domains, self.domain);
        if settings.tls.acme.is_on() {
            settings.listen.use_web_ports();
        }
        for relay in settings.relays.iter_mut().filter(|relay| relay.secret.expose().is_empty()) {
            set(&mut relay.secret, self.relay_secret.clone());
        }
        set(&mut settings.listen.http, self.http);
        set(&mut settings.listen.https, self.https);
        set(&mut settings.listen.admin, self.admin);
        set(&mut settings.secrets, self.secrets);
        set(&mut settings.log.format, self.log_format);
        if let Some(url) = self.redis {
            settings.store.redis = Some(url.expose().parse().context("--redis")?);
        }
        if let Some(url) = self.database {
            settings.database.url = Some(url.expose().parse().context("--database")?);
        }
        // The admin commands also read `MUSTER_ADMIN_TOKEN`, so it may hold a token that the settings file
        // already has. That token is not added again, so that it keeps its configured name and role.
        let tokens = &mut settings.admin.tokens;
        if let Some(token) =
            self.admin_token.filter(|token| tokens.iter().all(|known| known.token != *token))
        {
            tokens.insert(0, AdminToken::admin(token));
        }
        Ok(())
    }
}

/// Parses the text of a settings file. An error gives the line number and the key, but does not quote the
/// line, which may hold a secret.
pub(crate) fn parse(text: &str, sections: &[SectionReader]) -> Result<Settings> {
    let describe = |error: &toml::de::Error, key: String| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        anyhow!("line {}: {key}{}", before.matches('\n').count() + 1, error.message().trim_end())
    };
    let mut document = DeTable::parse(text).map_err(|error| describe(&error, String::new()))?;
    let read_section = |&SectionReader { name, read }| {
        read(document.get_mut().remove(name).map(Into::into)).map_err(|error| {
            let key = format!("{name}.{}", error.path());
            describe(error.inner(), format!("{}: ", key.trim_end_matches('.')))
        })
    };
    let protocols = ProtocolSections(sections.iter().map(read_section).collect::<Result<_>>()?);
    let is_named = |key: &str| {
        document.get_ref().get("listen").is_some_and(|listen| listen.get_ref().get(key).is_some())
    };
    let named_in_file = ["http", "https"].map(is_named);
    let mut settings: Settings =
        serde_path_to_error::deserialize(toml::Deserializer::from(document))
            .map_err(|error| describe(error.inner(), format!("{}: ", error.path())))?;
    settings.listen.named_in_file = named_in_file;
    Ok(Settings { protocols, ..settings })
}

pub(super) fn secrets<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Secret>, D::Error> {
    // Replace serde's error message, which would quote the secret.
    Vec::deserialize(deserializer)
        .map_err(|_| de::Error::custom(r#"must be a list, as in ["new", "old"]"#))
}

fn validate(settings: &Settings) -> Result<()> {
    let Settings { listen, store, proxy, limits, admin, .. } = settings;
    let shortest = Secret::MIN_LENGTH;
    ensure!(
        !settings.secrets.iter().any(Secret::is_too_short),
        "secrets: each must be at least {shortest} characters long"
    );
    listen.check()?;
    super::relay::check(settings)?;
    super::games::check_queries(settings)?;
    super::database::check(settings)?;
    super::webhooks::check(&settings.webhooks)?;
    super::tls::check(settings)?;
    ensure!(
        store.client_cert.is_some() == store.client_key.is_some(),
        "store.client_cert and store.client_key must be set together"
    );
    ensure!(
        store.prefix.replace(':', "-").parse::<Game>().is_ok(),
        "store.prefix must be 1 to 63 of the characters A-Z a-z 0-9 . _ - :"
    );
    ensure!(
        proxy.udp != ProxyMode::XForwardedFor,
        "proxy.udp must be \"none\" or \"proxy-protocol\""
    );
    ensure!(
        !proxy.trusted.is_empty() || [proxy.http, proxy.https, proxy.udp] == [ProxyMode::None; 3],
        "proxy.trusted is empty, so no proxy would be believed; list the proxies' addresses"
    );
    if let Some(network) = repeated(limits.overrides.iter().map(|entry| entry.network)) {
        return Err(anyhow!("limits.overrides: {network} appears twice"));
    }
    for (game, section) in &settings.games {
        ensure!(
            section.ttl.is_none_or(|ttl| TTLS.contains(&ttl)),
            "games.{game}.ttl must be from 1s to 30d"
        );
        ensure!(
            section.reservation_ttl.is_none_or(|ttl| (1..=600).contains(&ttl.as_secs())),
            "games.{game}.reservation_ttl must be from 1s to 10m"
        );
        section.accounts.iter().try_for_each(|accounts| accounts.check(game))?;
        ensure!(
            !section.publishers_only || !section.publishers.is_empty(),
            "games.{game}.publishers_only would refuse every server; add [[games.{game}.publishers]]"
        );
        for publisher in &section.publishers {
            ensure!(!publisher.name.is_empty(), "games.{game}.publishers: a name is empty");
            check_token(
                &format!("the token of {game}'s publisher"),
                &publisher.name,
                &publisher.token,
            )?;
        }
        ensure!(
            repeated(section.publishers.iter().map(|entry| entry.token.expose())).is_none(),
            "games.{game}.publishers: two entries have the same token"
        );
    }
    for AdminToken { name, token, games, .. } in &admin.tokens {
        ensure!(
            games.as_ref().is_none_or(|games| !games.is_empty()),
            "the admin token {name:?} has no games; name some, or leave `games` out for all"
        );
        ensure!(
            !name.is_empty() && name.parse::<BoundedText<64>>().is_ok(),
            "admin.tokens: a name is 1 to 64 printable characters"
        );
        check_token("the admin token", name, token)?;
    }
    ensure!(
        repeated(admin.tokens.iter().map(|entry| entry.token.expose())).is_none(),
        "admin.tokens: two entries have the same token"
    );
    Ok(())
}

/// Checks that a token is long enough, and has only visible ASCII characters, which an HTTP header carries
/// unchanged.
fn check_token(what: &str, name: &str, token: &Secret) -> Result<()> {
    ensure!(
        !token.is_too_short() && token.expose().bytes().all(|byte| byte.is_ascii_graphic()),
        "{what} {name:?} must be at least {} ASCII characters, without spaces",
        Secret::MIN_LENGTH
    );
    Ok(())
}

fn repeated<T: Copy + Eq + Hash>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let mut seen = HashSet::new();
    items.find(|&item| !seen.insert(item))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(text: &str) -> String {
        parse(text, &[]).and_then(|settings| validate(&settings)).unwrap_err().to_string()
    }

    #[test]
    fn an_error_names_the_setting_on_one_line() {
        for (text, expected) in [
            ("[limits]\n\nserver_per_ip = 2", "line 3: limits.server_per_ip: unknown field"),
            ("[listen]\ndrain = \"soon\"", "line 2: listen.drain:"),
            ("[limits]\npings = { per_second = 0, burst = 1 }", "limits.pings.per_second:"),
            (
                "[proxy]\ntrusted = [\"10.0.0.0/33\"]",
                "\"10.0.0.0/33\" is not an address or a network",
            ),
            ("[proxy]\nhttp = \"proxy-protocol\"", "proxy.trusted is empty"),
            ("[games.a]\nttl = \"500ms\"", "games.a.ttl must be from 1s"),
            ("games.a.check = \"udp\"", "or \"quake3\", or else { udp"),
            ("games.a.check = { udp = \"hello\" }", "bytes in hexadecimal"),
            ("games.a.publishers_only = true", "would refuse every server"),
            ("games.a.publishers = [{ name = \"x\", token = \"short\" }]", "at least 16 ASCII"),
            ("[games.\"a b\"]", "a game's name is"),
            ("[tls]\ncert = \"a.pem\"", "tls.cert and tls.key"),
            ("games.a.relay = true", "add [relay] or [[relays]]"),
            ("[relay]", "relay.public_ip: set the IP"),
            ("relay.public_ip = \"2001:db8::1\"", "listen on \"[::]:18500\""),
            ("relay.public_ip = [\"192.0.2.1\", \"192.0.2.2\"]", "one of each version"),
            ("relay.ports = \"29999-20000\"", "relay.ports: must be the first and the last port"),
            ("relays = [{ address = \"192.0.2.1:1\", secret = \"short\" }]", "at least 16"),
            ("[listen\n", "line 1:"),
            ("listen.http = true", "listen.http: must be an IP and a port"),
            ("listen.idle_timeout = \"1s\"", "listen.idle_timeout must be from 15s"),
            ("listen.https = false\ntls.required = true", "would refuse every write"),
            ("listen.legacy = [\"q3\"]", "\"q3\" is not one of skullrush, red-faction, quake3"),
            ("games.a.ttl = 30", "games.a.ttl: must be a duration with its unit, such as \"90s\""),
            ("limits.writes = 10", "{ per_second = 10, burst = 40 }"),
            ("listen.http = \"[::]:9180\"", "listen.http ([::]:9180) and listen.admin"),
            ("listen.udp = [\"10.0.0.1:8443\"]", "listen.udp (10.0.0.1:8443) and listen.https"),
        ] {
            let error = error(text);
            assert!(error.contains(expected) && !error.contains('\n'), "{error}");
        }
    }

    #[test]
    fn an_error_never_quotes_a_secret() {
        for text in [
            "secrets = \"hunter2-hunter2-hunter2\"",
            "secrets = [\"hunter2\"]",
            "secrets = [hunter2]",
            "[store]\nredis = \"redis://:hunter2@host:port\"",
        ] {
            assert!(!error(text).contains("hunter2"), "{}", error(text));
        }
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let clean = "allowed_games = [\"a\"]\n[limits]\nservers_per_ip = 2\n";
        assert_eq!(
            parse(&format!("\u{feff}{}", clean.replace('\n', "\r\n")), &[]).unwrap(),
            parse(clean, &[]).unwrap()
        );
    }

    #[test]
    fn printed_defaults_read_back() {
        let mut defaults = Settings::default();
        // The printed file has the addresses of both listeners.
        defaults.listen.named_in_file = [true; 2];
        assert_eq!(parse(&defaults.to_toml().unwrap(), &[]).unwrap(), defaults);
    }
}
