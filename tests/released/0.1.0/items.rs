//! Every public Rust item of the release, with its signature. If one changes, this stops compiling.

#![allow(dead_code, reason = "compiling it is the check")]

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use muster::client::{
    Announcement, Announcer, Builder, Client, Error, Event, Fields, Problem, Server, ServerList,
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
    let _: fn(Builder) -> Builder = Builder::http3;
    let _: fn(Builder) -> Result<Client, Error> = Builder::build;
    let _: fn(Announcement, PathBuf) -> Announcement = Announcement::key_file;
    let _: fn(Announcement, UdpSocket) -> Announcement = Announcement::game_socket;
    let _: fn(Announcement, &str) -> Announcement = Announcement::ping_address;
    let _: fn(Announcement, Duration) -> Announcement = Announcement::rotate_every;
    let _: fn(Announcement) -> Result<Announcer, Error> = Announcement::start;
    let _: fn(&Announcer, Fields) = Announcer::update;
    let _: fn(&Error) -> Option<&str> = Error::code;
    let _: fn(&Server) -> SocketAddr = Server::address;
    let _: fn() -> Fields = Fields::new;
    let _: [fn(Fields, &str) -> Fields; 4] =
        [Fields::name, Fields::map, Fields::mode, Fields::version];
    let _: [fn(Fields, u16) -> Fields; 2] = [Fields::players, Fields::max_players];
    let _: fn(Fields, bool) -> Fields = Fields::password;
    let _: Fields = Fields::default().meta([("key", String::new())]);
}

fn futures(client: Client, mut announcer: Announcer) -> impl Future + Send {
    let filters: &[(&str, &str)] = &[];
    async move {
        let _: Result<ServerList, Error> = client.servers("game", filters).await;
        let _: Option<Event> = announcer.next_event().await;
        let _: Result<(), Error> = announcer.stop().await;
    }
}

fn fields(server: Server, list: ServerList, problem: Problem) {
    let _: (IpAddr, bool, BTreeMap<String, String>) = (server.ip, server.password, server.meta);
    let _: [u16; 3] = [server.port, server.players, server.max_players];
    let _: [String; 4] = [server.name, server.map, server.mode, server.version];
    let _: (Vec<Server>, bool) = (list.servers, list.stale);
    let _: (String, String, Option<Duration>) = (problem.code, problem.detail, problem.retry_after);
}

fn variants(text: &str, server: Server, problem: Problem) -> ([Error; 4], [Event; 3]) {
    let errors = [
        Error::Invalid(text.to_owned()),
        Error::Unreachable { url: text.to_owned(), source: text.into() },
        Error::Refused(problem.clone()),
        Error::BadReply(text.to_owned()),
    ];
    let retrying = Event::Retrying { error: Error::Invalid(text.into()), wait: Duration::ZERO };
    (errors, [Event::Listed(Box::new(server)), retrying, Event::Rejected(problem)])
}

fn traits() {
    fn shared<T: Send + Sync + 'static>() {}
    fn plain<T: Clone + Debug + Send + Sync>() {}
    fn data<T: Clone + Debug + Eq + Serialize + DeserializeOwned>() {}
    fn error<T: std::error::Error + Send + Sync>() {}
    let _ = (shared::<Client>, Client::clone, shared::<Announcement>, shared::<Announcer>);
    let _ = (shared::<Event>, <Event as Debug>::fmt, serde_json::from_str::<Problem>);
    let _ = (plain::<Builder>, plain::<Problem>, plain::<ServerList>);
    let _ = (data::<Fields>, data::<Server>, error::<Error>);
}
