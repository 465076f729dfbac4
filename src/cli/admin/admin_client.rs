//! The HTTP client for the admin API. It takes the admin listener's URL and a token from the flags, or else
//! from the local settings and data directory.

use std::convert::Infallible;
use std::io::Read;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::Method;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

use super::CommonArgs;
use crate::cli::output;
use crate::client::{self, Client, RequestBody};
use crate::config::{Settings, SettingsFlags};
use crate::directory::query::MAX_LIMIT;
use crate::{admin, protocols};

/// The names and values of a URL's query parameters. A parameter whose value is `None` is left out.
pub(super) type QueryParameters<'a> = &'a [(&'a str, Option<&'a str>)];

pub(in crate::cli) struct AdminClient {
    client: Client,
    token: String,
    pub wants_json: bool,
}

impl AdminClient {
    pub(super) fn open(common: &CommonArgs, flags: &SettingsFlags) -> Result<Self> {
        Ok(Self { wants_json: common.json, ..Self::connect(common.url.clone(), flags)? })
    }

    pub(in crate::cli) fn connect(url: Option<String>, flags: &SettingsFlags) -> Result<Self> {
        let url = match url {
            Some(url) => url,
            None => local_url(flags.read(&protocols::sections())?.listen.admin),
        };
        let token = match flags.admin_token() {
            Some(token) => token.expose().into(),
            None => local_token(&flags.read(&protocols::sections())?)?,
        };
        let client = Client::builder(&url).timeout(Duration::from_secs(600)).build()?;
        Ok(Self { client, token, wants_json: false })
    }

    pub(super) async fn send(
        &self,
        method: Method,
        path: &str,
        parameters: QueryParameters<'_>,
        body: RequestBody,
    ) -> Result<Bytes> {
        let given = parameters.iter().filter_map(|&(name, value)| Some((name, value?)));
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
        Ok(self.client.send(method, format!("/admin/v1/{path}?{query}"), &self.token, body).await?)
    }

    /// Sends a request with an optional JSON body, and parses the reply as JSON. An empty reply becomes null.
    pub(super) async fn ask(
        &self,
        method: Method,
        path: &str,
        parameters: QueryParameters<'_>,
        body: Option<Value>,
    ) -> Result<Value> {
        let body = client::full_body(body.map(|body| body.to_string()).unwrap_or_default());
        let reply = self.send(method, path, parameters, body).await?;
        Ok(if reply.is_empty() { Value::Null } else { client::parse(&reply)? })
    }

    pub(in crate::cli) async fn get<T: serde::de::DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<T> {
        Ok(serde_json::from_value(self.ask(Method::GET, path, &[], None).await?)?)
    }

    /// Fetches pages of the collection at `path`, such as `bans`, until it has `limit` items or there are no
    /// more. Returns the last page's JSON, with its items replaced by all the items fetched.
    pub(super) async fn collect(
        &self,
        path: &str,
        parameters: QueryParameters<'_>,
        limit: u32,
    ) -> Result<Value> {
        let (name, mut items) = (collection_name(path), Vec::new());
        let mut cursor = None::<String>;
        loop {
            let size = (limit as usize - items.len()).min(MAX_LIMIT).to_string();
            let parameters =
                [parameters, &[("limit", Some(&size)), ("cursor", cursor.as_deref())]].concat();
            let mut page = self.ask(Method::GET, path, &parameters, None).await?;
            items.append(
                page.get_mut(name)
                    .and_then(Value::as_array_mut)
                    .context("the reply is not a tracker's")?,
            );
            cursor = page["next"].as_str().map(String::from);
            if cursor.is_none() || items.len() >= limit as usize {
                page[name] = items.into();
                return Ok(page);
            }
        }
    }

    /// Sends a file, with a progress bar if standard error is a terminal.
    pub(super) async fn upload(
        &self,
        method: Method,
        path: &str,
        parameters: QueryParameters<'_>,
        file: &Path,
    ) -> Result<Value> {
        let bytes =
            Bytes::from(read(file).with_context(|| format!("cannot read {}", file.display()))?);
        let style =
            ProgressStyle::with_template("{spinner} {msg} {wide_bar} {bytes}/{total_bytes}")?;
        let bar = ProgressBar::new(bytes.len() as u64).with_style(style).with_message("importing");
        bar.enable_steady_tick(Duration::from_millis(100));
        let chunks: Vec<_> = bytes.chunks(256 << 10).map(|chunk| bytes.slice_ref(chunk)).collect();
        let progress = bar.clone();
        let frames = chunks.into_iter().map(move |chunk| {
            progress.inc(chunk.len() as u64);
            Ok::<_, Infallible>(Frame::data(chunk))
        });
        let reply = self
            .send(
                method,
                path,
                parameters,
                StreamBody::new(futures_util::stream::iter(frames)).boxed_unsync(),
            )
            .await;
        bar.finish_and_clear();
        Ok(client::parse(&reply?)?)
    }

    /// Prints `answer` as JSON if `--json` was given, and otherwise calls `for_people` to print it as text.
    pub(super) fn print(
        &self,
        answer: &Value,
        for_people: impl FnOnce(&Value) -> std::io::Result<()>,
    ) -> Result<()> {
        Ok(if self.wants_json { output::json(answer) } else { for_people(answer) }?)
    }
}

/// Returns the URL at which this machine reaches one of its own listeners.
pub(in crate::cli) fn local_url(mut address: std::net::SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    format!("http://{address}")
}

/// Returns the most privileged admin token in the settings, preferring one that is not limited to certain
/// games and then the highest role. If the settings have none, this reads the generated token's file.
fn local_token(settings: &Settings) -> Result<String> {
    if let Some(strongest) =
        settings.admin.tokens.iter().rev().max_by_key(|entry| (entry.games.is_none(), entry.role))
    {
        return Ok(strongest.token.expose().into());
    }
    let path = admin::token_path(settings);
    let token = std::fs::read_to_string(&path).with_context(|| {
        format!("no admin token: set MUSTER_ADMIN_TOKEN, or give the tracker's --data-dir; cannot read {}", path.display())
    })?;
    Ok(token.trim().into())
}

fn read(file: &Path) -> std::io::Result<Vec<u8>> {
    if file != Path::new("-") {
        return std::fs::read(file);
    }
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes).map(|_| bytes)
}

/// Returns the member of a reply that has its items, which is named as the last segment of its path is.
pub(super) fn collection_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
