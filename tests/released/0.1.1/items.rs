//! Every public Rust item of the release, with its signature. If one changes, this stops compiling.

#![allow(dead_code, reason = "compiling it is the check")]

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use muster::client::{
    Announcement, Announcer, Builder, Caller, Client, Error, Event, Facets, Fields, Joined,
    Problem, Server, ServerList,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

fn functions() {
    let _: fn() -> ExitCode = muster::main;
    let _: fn(&str) -> Result<Client, Error> = Client::new;
    let _: fn(&str) -> Builder = Client::builder;
    let _: fn(&Client, &str, u16, Fields) -> Announcement = Client::announce;
    let _: fn(Builder, Vec<u8>) -> Builder = Builder::trust;
    let _: fn(Builder, IpAddr) -> Builder = Builder::local_address;
    let _: fn(Builder, Duration) -> Builder = Builder::timeout;
    let _: fn(Builder, &str) -> Builder = Builder::ping_address;
    let _: fn(Builder) -> Builder = Builder::http3;
    let _: fn(Builder) -> Result<Client, Error> = Builder::build;
    let _: fn(Announcement, PathBuf) -> Announcement = Announcement::key_file;
    let _: [fn(Announcement, UdpSocket) -> Announcement; 2] =
        [Announcement::game_socket, Announcement::joinable];
    let _: [fn(Announcement, &str) -> Announcement; 3] =
        [Announcement::ping_address, Announcement::identity, Announcement::publisher_token];
    let _: fn(Announcement, Duration) -> Announcement = Announcement::rotate_every;
    let _: fn(Announcement) -> Result<Announcer, Error> = Announcement::start;
    let _: fn(&Announcer, Fields) = Announcer::update;
    let _: fn(&Announcer) -> Option<String> = Announcer::join_code;
    let _: fn(&Announcer, &[u8], SocketAddr) -> bool = Announcer::intercept;
    let _: fn(&Error) -> Option<&str> = Error::code;
    let _: fn(&Server) -> SocketAddr = Server::address;
    let _: fn(&Server) -> Vec<SocketAddr> = Server::addresses;
    let _: fn() -> Fields = Fields::new;
    let _: [fn(Fields, &str) -> Fields; 5] =
        [Fields::name, Fields::map, Fields::mode, Fields::version, Fields::description];
    let _: [fn(Fields, u16) -> Fields; 3] = [Fields::players, Fields::max_players, Fields::bots];
    let _: [fn(Fields, bool) -> Fields; 2] = [Fields::password, Fields::private];
    let _: fn(Fields, SocketAddr) -> Fields = Fields::lan;
    let _: Fields = Fields::new().tags(["a"]).player_names([String::new()]).mods(["a"]);
    let _: Fields = Fields::default().meta([("key", String::new())]);
}

fn futures(
    client: Client,
    mut announcer: Announcer,
    socket: tokio::net::UdpSocket,
) -> impl Future + Send {
    let filters: &[(&str, &str)] = &[];
    async move {
        let _: Result<ServerList, Error> = client.servers("game", filters).await;
        let _: Result<ServerList, Error> = client.first_servers("game", filters, 1usize).await;
        let _: Result<Facets, Error> = client.facets("game").await;
        let _: Result<Option<Server>, Error> = client.look_up("game", "server").await;
        let _: Result<Caller, Error> = client.me().await;
        let _: Result<Joined, Error> = client.join("game", "server", &socket).await;
        let _: Option<Event> = announcer.next_event().await;
        let _: Result<(), Error> = announcer.stop().await;
    }
}

fn fields(server: Server, list: ServerList, problem: Problem) {
    let _: (IpAddr, bool, BTreeMap<String, String>) = (server.ip, server.password, server.meta);
    let _: [u16; 4] = [server.port, server.bots, server.players, server.max_players];
    let _: [String; 5] = [server.name, server.description, server.map, server.mode, server.version];
    let _: [Option<String>; 4] = [server.id, server.publisher, server.country, server.continent];
    let _: [Vec<String>; 3] = [server.tags, server.player_names, server.mods];
    let _: (Option<bool>, bool, bool) = (server.reachable, server.joinable, server.private);
    let _: (Vec<Server>, bool) = (list.servers, list.stale);
    let _: (String, String, Option<Duration>) = (problem.code, problem.detail, problem.retry_after);
}

fn more_fields(caller: Caller, facets: Facets, joined: Joined, event: Event) {
    let _: (IpAddr, [Option<String>; 2]) = (caller.ip, [caller.country, caller.continent]);
    let _: [BTreeMap<String, u64>; 5] =
        [facets.map, facets.mode, facets.version, facets.tag, facets.country];
    let _: (SocketAddr, Server) = (joined.address, joined.server);
    if let Event::Checked { address, is_tcp, reachable, .. } = event {
        let _: (SocketAddr, bool, bool) = (address, is_tcp, reachable);
    }
}

fn variants(text: &str, server: Server, problem: Problem) -> ([Error; 5], [Event; 4]) {
    let errors = [
        Error::Invalid(text.to_owned()),
        Error::Unreachable { url: text.to_owned(), source: text.into() },
        Error::Refused(problem.clone()),
        Error::BadReply(text.to_owned()),
        Error::Blocked(text.to_owned()),
    ];
    let retrying = Event::Retrying { error: Error::Invalid(text.into()), wait: Duration::ZERO };
    (
        errors,
        [
            Event::Listed(Box::new(server)),
            retrying,
            Event::JoinCode(text.into()),
            Event::Rejected(problem),
        ],
    )
}

fn traits() {
    fn shared<T: Send + Sync + 'static>() {}
    fn plain<T: Clone + Debug + Send + Sync>() {}
    fn data<T: Clone + Debug + Eq + Serialize + DeserializeOwned>() {}
    fn error<T: std::error::Error + Send + Sync>() {}
    let _ = (shared::<Client>, Client::clone, shared::<Announcement>, shared::<Announcer>);
    let _ = (shared::<Event>, <Event as Debug>::fmt, serde_json::from_str::<Problem>);
    let _ =
        (plain::<Builder>, plain::<Problem>, plain::<ServerList>, plain::<Joined>, plain::<Caller>);
    let _ = (data::<Fields>, data::<Server>, data::<Facets>, error::<Error>);
}
