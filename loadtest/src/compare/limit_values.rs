//! Generates fields and requests whose values are at the tracker's limits, for the search in `costliest`.

use std::net::SocketAddr;

use fastrand::Rng;
use muster_rigs::LOCALHOST;
use serde_json::{Map, Value, json};
use url::form_urlencoded::byte_serialize;

use super::bench::GAME;
use crate::fleet::{Fleet, KEY};
use crate::http1;

/// The strings that are repeated to fill text. Each is costly for a different step: folding (normalizing for
/// search), storing, cleaning, escaping, sorting or searching.
const FILLERS: [&str; 8] = ["ﷺ", "각", "𝐁", "É", "^1 ", "\"<", "…", "a"];
/// The tracker accepts 32 KiB for a request's line and headers, and 64 KiB for its body.
const LONGEST_URL: usize = 31 << 10;
const LONGEST_BODY: usize = 64 << 10;

/// Returns a text of `characters` characters that repeats `filler` and ends with `mark`. Two such texts
/// differ only at the end, so a comparison must read all of both.
fn text(filler: &str, characters: usize, mark: impl ToString) -> String {
    let mark = mark.to_string();
    filler.chars().cycle().take(characters - mark.len()).chain(mark.chars()).collect()
}

fn filler_of(server: u32) -> &'static str {
    FILLERS[server as usize % FILLERS.len()]
}

fn tag(server: u32, tag: u32) -> String {
    // Tags 0 and 1 are shared by many servers, so that filters on them have matches.
    text(filler_of(server), 32, format!("{tag:x}-{}", if tag < 2 { server % 64 } else { server }))
}

fn meta_value(server: u32, key: u32) -> String {
    let filler = filler_of(server);
    text(filler, 7 + 48 * filler.chars().count() / filler.len(), format!("{key:x}{server}"))
}

/// Returns a server's fields. Every field that lists show is as long as allowed, and differs from other
/// servers'.
pub(super) fn fields(server: u32) -> Value {
    let long = |characters| text(filler_of(server), characters, server);
    let meta: Map<_, _> =
        (0..14).map(|key| (format!("{key:x}"), meta_value(server, key).into())).collect();
    json!({
        "name": long(128), "map": long(64), "mode": long(64), "version": long(64), "meta": meta,
        "tags": Vec::from_iter((0..16).map(|number| tag(server, number))),
        "players": server.wrapping_mul(40_503) as u16, "bots": server as u16 / 2, "max_players": 65_535,
        "identity": format!("the-identity-of-server-{server}"), "joinable": true,
    })
}

/// A randomly generated HTTP request to one of the [`ROUTES`].
#[derive(Clone)]
pub(super) struct Request {
    route: &'static str,
    /// The query parameters, each as a description for the report and as its text in the URL.
    parameters: Vec<(String, String)>,
    is_gzip: bool,
    /// A random number that selects the server, the filler and the kind of body.
    seed: u32,
}

/// The routes to test. `{g}` stands for the game, `{s}` for a server's address, and `{ip}` for that server's
/// IP.
pub(super) const ROUTES: [&str; 30] = [
    "GET /v1/games/{g}/servers",
    "GET /v1/games/{g}/events",
    "GET /games/{g}",
    "GET /v1/games/{g}/facets",
    "GET /v1/games?limit=10000",
    "GET /?search=a",
    "GET /games/no-such-game",
    "GET /games/{g}/servers/{s}",
    "GET /v1/games/{g}/lookup/{s}",
    "GET /v1/me",
    "GET /openapi.json",
    "GET /assets/browser.js",
    "GET /readyz",
    "GET /list",
    "GET /geoip",
    "GET /jsoned",
    "GET /v1/games/{g}/servers/7777/joins",
    "POST /v1/games/{g}/joins",
    "PUT /v1/games/{g}/servers/7777",
    "PATCH /v1/games/{g}/servers/7777",
    "POST /v1/games/{g}/servers/7777/heartbeat",
    "DELETE /v1/games/{g}/servers/7777",
    "POST /announce",
    "POST //s/new/name/key",
    "GET /metrics",
    "GET /admin/v1/servers?q=zz&limit=10000",
    "GET /admin/v1/subnets?limit=10000",
    "GET /admin/v1/addresses/{ip}",
    "GET /admin/v1/stats",
    "POST /admin/v1/rules?dry_run=true",
];
/// The number of routes at the start of [`ROUTES`] that accept a list's query parameters.
const LIST_ROUTES: usize = 3;

impl Request {
    pub(super) fn to(route: &'static str, random: &mut Rng) -> Self {
        let mut request = Self { route, parameters: Vec::new(), is_gzip: false, seed: 0 };
        for _ in 0..random.u8(1..6) {
            request = request.changed(random);
        }
        request
    }

    pub(super) fn to_a_list(random: &mut Rng) -> Self {
        Self::to(ROUTES[random.usize(..LIST_ROUTES)], random)
    }

    /// Returns a mutated copy, with a new random seed and choice of compression. A list request also gets one
    /// new parameter, and may lose some of its old ones.
    pub(super) fn changed(&self, random: &mut Rng) -> Self {
        let mut parameters = self.parameters.clone();
        if ROUTES[..LIST_ROUTES].contains(&self.route) {
            let new = parameter(self.route, random);
            let name = |description: &str| description.split(['=', ' ']).next().map(String::from);
            parameters.retain(|old| name(&old.0) != name(&new.0) && random.u8(..8) > 0);
            parameters.push(new);
            while parameters.iter().map(|(_, part)| part.len() + 1).sum::<usize>() > LONGEST_URL {
                parameters.remove(0);
            }
        }
        Self { route: self.route, parameters, is_gzip: random.bool(), seed: random.u32(..) }
    }

    pub(super) fn is_for_admins(&self) -> bool {
        self.route.contains("/admin/") || self.route.contains("/metrics")
    }

    /// Returns the number of the server that this request writes to or asks about.
    pub(super) fn server(&self, fleet: Fleet) -> u32 {
        self.seed % fleet.size
    }

    pub(super) fn describe(&self) -> String {
        let parts = self.parameters.iter().map(|(description, _)| description.as_str());
        let parts = [self.route].into_iter().chain(parts).chain(self.is_gzip.then_some("gzip"));
        Vec::from_iter(parts).join(", ").replace("{g}", "{game}").replace("{s}", "{server}")
    }

    /// Encodes the request. `turn` is a sequence number that goes into a list's URL or a write's fields, so
    /// that the tracker cannot answer from a cache.
    pub(super) fn to_bytes(&self, fleet: Fleet, turn: u32, admin_token: &str) -> Vec<u8> {
        let (method, path) = self.route.split_once(' ').unwrap_or_default();
        let ip = fleet.address(self.server(fleet));
        let server = SocketAddr::new(ip, 7777).to_string();
        let mut path =
            path.replace("{g}", GAME).replace("{s}", &server).replace("{ip}", &ip.to_string());
        if ROUTES[..LIST_ROUTES].contains(&self.route) {
            path += &format!("?not_tag={turn}");
            path.extend(self.parameters.iter().flat_map(|(_, part)| ["&", part]));
        }
        let key = if self.is_for_admins() { admin_token } else { KEY };
        // Players' requests come from 127.0.0.1, which is the only address that has no rate limit.
        let from = if method == "GET" && !path.ends_with("/joins") { LOCALHOST } else { ip };
        let headers = format!(
            "Authorization: Bearer {key}\r\nX-Forwarded-For: {from}\r\nAccept-Encoding: {}\r\n\
             Content-Type: multipart/form-data; boundary=cut\r\n",
            if self.is_gzip { "gzip" } else { "identity" }
        );
        http1::request(method, &path, &headers, &self.body(fleet, &server, turn))
    }

    fn body(&self, fleet: Fleet, server: &str, turn: u32) -> String {
        let filler = filler_of(self.seed / fleet.size);
        let items = |count: usize, bytes: usize| {
            let item = text(filler, 64, turn);
            vec![item.clone(); count.min(bytes / (json!(item).to_string().len() + 1))]
        };
        match self.route {
            _ if self.route.starts_with("GET") || self.route.starts_with("DELETE") => String::new(),
            "POST /v1/games/{g}/joins" => json!({ "server": server }).to_string(),
            "POST /admin/v1/rules?dry_run=true" => {
                json!({ "word": "hacks", "reason": "" }).to_string()
            }
            "POST /announce" => {
                let fields = json!({ "action": "start", "port": 1, "mods": items(1024, 60 << 10) });
                format!(
                    "--cut\r\nContent-Disposition: form-data; name=\"json\"\r\n\r\n{fields}\r\n--cut--\r\n"
                )
            }
            // Fill the body with as many array items as fit. The tracker refuses it, but only after parsing
            // them.
            _ if self.seed.is_multiple_of(5) => {
                json!({ "mods": vec![0; LONGEST_BODY / 2 - 8] }).to_string()
            }
            _ => {
                let mut fields = fields(self.seed.wrapping_add(turn) % 1_000_000);
                let identity = format!("the-identity-of-server-{}", self.server(fleet));
                fields.as_object_mut().map(|it| it.remove("identity"));
                if self.route.starts_with("PUT") {
                    fields["identity"] = identity.into();
                }
                fields["description"] = text(filler, 2000, turn).into();
                fields["mods"] = items(1024, 48 << 10).into();
                fields.to_string()
            }
        }
    }
}

/// Returns a random list parameter, as its description and its text in the URL. A filter gets up to as many
/// values as the tracker accepts, each as long as the servers' own values.
fn parameter(route: &str, random: &mut Rng) -> (String, String) {
    let encode = |text: &str| String::from_iter(byte_serialize(text.as_bytes()));
    let (server, count) = (random.u32(..100_000), random.choice([1, 16, 99]).unwrap_or(1));
    let filler = filler_of(server);
    let repeated = |name: &str, value: &dyn Fn(u32) -> String| {
        let parts = (0..count).map(|n| format!("{name}={}", encode(&value(n))));
        let parts = parts.scan(0, |length, part| {
            *length += part.len() + 1;
            (*length < LONGEST_URL / 2).then_some(part)
        });
        let parts = Vec::from_iter(parts);
        (format!("{name} × {} of {filler}", parts.len()), parts.join("&"))
    };
    let single = |part: String| (part.clone(), part);
    let prefix = |length| text(filler, length, "");
    match random.u8(..14) {
        0 | 1 => {
            let words =
                Vec::from_iter((1..=count.min(15)).map(|n| prefix(n as usize).replace(' ', "")));
            let ending = if random.bool() { "" } else { "b" };
            let words = format!("{} {}{ending}", words.join(" "), prefix(20).replace(' ', ""));
            (
                format!("search × {} of {filler}", count.min(15) + 1),
                format!("search={}", encode(&words)),
            )
        }
        2 => {
            let length = random.choice([1, 100, 3000]).unwrap_or(1);
            (format!("q of {length} {filler}"), format!("q={}", encode(&prefix(length))))
        }
        3 => repeated(random.choice(["map", "mode", "version"]).unwrap_or("map"), &|n| {
            text(filler, 64, server + 8 * n)
        }),
        4 => repeated("not_tag", &|n| tag(server + n, n % 2)),
        5 => repeated("meta.d", &|n| meta_value(server + 8 * n, 13)),
        6 => (
            format!("version_prefix of {filler}"),
            format!("version_prefix={}", encode(&prefix(1))),
        ),
        7 => single(format!(
            "min_humans={}&min_free=1",
            random.choice([1, 255, 21_845]).unwrap_or(1)
        )),
        8 => repeated("server", &|n| format!("127.128.0.{n}:7777")),
        9 | 10 => single(format!(
            "sort={}",
            random.choice(["name", "players", "humans", "near", "random"]).unwrap_or("name")
        )),
        _ if route == ROUTES[2] => {
            single(format!("limit=200&page={}", random.choice([1, 500]).unwrap_or(1)))
        }
        11 if route == ROUTES[0] => single("format=compact".into()),
        _ => single("limit=10000".into()),
    }
}
