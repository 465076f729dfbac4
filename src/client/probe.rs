//! Gets what `muster doctor` needs to send a ping.

use http::Method;
use serde_json::{Value, json};

use super::message::ApiRequest;
use super::{Client, Error, full_body, game_path, parse};

/// Where pings go, and the ticket to send there if the tracker has listed the probe.
pub(crate) struct PingProbe {
    pub address: Option<String>,
    pub ticket: Option<Vec<u8>>,
}

impl Client {
    /// Registers a private server. A tracker that refuses it still says where pings go.
    pub(crate) async fn register_probe(
        &self,
        game: &str,
        port: u16,
        key: &str,
    ) -> Result<PingProbe, Error> {
        let (url, fields) = (&self.urls[0], json!({ "private": true }));
        let request =
            ApiRequest::new(Method::PUT, probe_path(game, port)).bearer(key).json(&fields);
        let register = async {
            let reply =
                url.send(self.local_address, &request, full_body(fields.to_string())).await?;
            let address = url.ping_address(reply.headers());
            let listed = url
                .read(reply)
                .await
                .and_then(|reply| parse::<Value>(reply.body()))
                .unwrap_or_default();
            Ok(PingProbe {
                address,
                ticket: listed["ping"].as_str().and_then(|ticket| hex::decode(ticket).ok()),
            })
        };
        url.within(self.timeout, register).await
    }

    pub(crate) async fn unlist_probe(&self, game: &str, port: u16, key: &str) -> Result<(), Error> {
        self.send(Method::DELETE, probe_path(game, port), key, full_body("")).await.map(drop)
    }
}

fn probe_path(game: &str, port: u16) -> String {
    game_path(game, &format!("servers/{port}"))
}
