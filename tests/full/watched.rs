//! Tests watched servers against other people's programs: a Minecraft server of each edition, `ioq3ded`, and `gamedig`
//! as a second reader of A2S. Each test runs in a namespace that has only loopback.

use std::process::Command;

use muster_rigs::{A2sEngine, A2sState, GameServer, LOCALHOST, Muster, Process, eventually};
use serde_json::{Value, json};

use crate::game_data;
use crate::namespace::Namespace;
use crate::support::*;

async fn start(check: &str) -> Muster {
    launch().settings(&format!("checks.allow_private = true\ngames.game = {{ check = '{check}', check_interval = '1s' }}")).start().await
}

fn node(script: &str) -> Command {
    let mut command = Command::new("node");
    command.args(["-e", script]);
    command
}

/// Watches the server at its game's usual port, and checks that it is listed with these fields whenever it runs.
async fn is_listed_while_it_runs(muster: &Muster, mut server: Command, expected: Value) {
    let id = watch(muster, LOCALHOST).await;
    for _ in 0..2 {
        let process = Process::spawn(&mut server);
        let listed = until_field(muster, &id, "name", expected["name"].clone()).await;
        for (field, value) in expected.as_object().unwrap() {
            assert_eq!(&listed[field], value, "{field}");
        }
        drop(process);
        eventually("it has left", async || muster.listed("game").await.is_empty()).await;
    }
}

#[tokio::test]
async fn a_minecraft_java_server_is_listed_while_it_runs() {
    let _namespace = Namespace::enter_new();
    let server = node(
        "const protocol = require('minecraft-protocol'), options = { host: '127.0.0.1', port: 25565, version: '1.20.4' };
         const motdMsg = { toJSON: () => ({ text: '§aGrün ', extra: [{ text: '世界\\n', color: 'red' }, 'SMP'] }) };
         const server = protocol.createServer({ ...options, 'online-mode': false, maxPlayers: 77, motdMsg });
         server.playerCount = 3;",
    );
    let expected = json!({"name": "Grün 世界 SMP", "port": 25565, "players": 3, "max_players": 77, "version": "1.20.4"});
    is_listed_while_it_runs(&start("minecraft").await, server, expected).await;
}

#[tokio::test]
async fn a_minecraft_bedrock_server_is_listed_while_it_runs() {
    let _namespace = Namespace::enter_new();
    let server = node(
        "const { Server } = require('bedrock-protocol/src/server'), motd = { motd: '§lBedröck', levelName: 'Skyblock' };
         const options = { host: '127.0.0.1', port: 19132, raknetBackend: 'jsp-raknet', offline: true, maxPlayers: 12, motd };
         const server = new Server(options);
         server.clientCount = 4;
         server.listen();",
    );
    let expected = json!({"name": "Bedröck", "port": 19132, "map": "Skyblock", "players": 4, "max_players": 12});
    is_listed_while_it_runs(&start("bedrock").await, server, expected).await;
}

#[tokio::test]
async fn ioquake3_is_listed_while_it_runs() {
    let _namespace = Namespace::enter_new();
    let muster = start("quake3").await;
    game_data::write(muster.launch.directory(), "");
    let server = game_data::ioquake3(muster.launch.directory(), "dedicated 1,sv_maxclients 11");
    let expected = json!({"name": "^1Arena", "markup": "quake3", "port": 27960, "map": "void", "players": 0, "max_players": 11});
    is_listed_while_it_runs(&muster, server, expected).await;
}

#[tokio::test]
async fn gamedig_and_muster_read_the_same_from_each_form_of_a2s_reply() {
    use A2sEngine::{GoldSrc, OldGoldSrc, Rust, Source, Source2006, TheShip};
    let _namespace = Namespace::enter_new();
    let muster = start("a2s").await;
    let state = |engine, players| A2sState {
        engine,
        max_players: 250,
        bots: 2,
        password: players > 9,
        keywords: "eu,pvp".into(),
        ..A2sState::named("Пример é", players)
    };
    // A list of 200 players is split.
    let engines = [Source, Source2006, TheShip, Rust, GoldSrc, OldGoldSrc];
    let states =
        engines.into_iter().flat_map(|engine| [state(engine, 3), state(engine, 200)]).chain([
            A2sState { skips_challenge: true, ..state(Source, 3) },
            A2sState { hides_players: true, ..state(Source, 3) },
            A2sState { max_players: 500, hides_players: true, ..state(Rust, 300) },
        ]);
    let mut games = Vec::new();
    for state in states {
        let game = GameServer::a2s((LOCALHOST, 0), state.clone()).await;
        games.push((watch(&muster, game.address).await, state, game));
    }
    let queries = games.iter().map(|(_, state, game)| {
        let protocol = if state.engine == OldGoldSrc { "protocol-goldsrc" } else { "protocol-valve" };
        json!({"type": protocol, "host": "127.0.0.1", "port": game.address.port(), "givenPortOnly": true, "requestPlayersRequired": false})
    });
    let mut gamedig = node(&format!(
        "Promise.all({}.map((it) => require('gamedig').GameDig.query(it))).then((all) => \
         console.log(JSON.stringify(all)))",
        Value::from_iter(queries)
    ));
    let output = tokio::task::spawn_blocking(move || gamedig.output().unwrap()).await.unwrap();
    let all: Vec<Value> =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    for ((id, state, _), theirs) in games.iter().zip(all) {
        let ours = until_field(&muster, id, "players", state.players.len()).await;
        let named = ["players", "bots"].iter().flat_map(|list| theirs[list].as_array().unwrap());
        let mut names = Vec::from_iter(
            named.filter_map(|it| it["name"].as_str()).filter(|name| !name.is_empty()),
        );
        names.sort_unstable();
        // gamedig stops reading the old kind of info before its count of bots.
        let bots =
            if state.engine == OldGoldSrc { &json!(state.bots) } else { &theirs["raw"]["numbots"] };
        let has_tags = theirs["raw"]["tags"]
            .as_array()
            .is_some_and(|tags| tags.ends_with(&[json!("eu"), json!("pvp")]));
        assert_eq!(
            json!([
                ours["name"],
                ours["map"],
                ours["players"],
                ours["max_players"],
                ours["bots"],
                ours["password"],
                ours["version"],
                ours["player_names"].as_array().unwrap_or(&Vec::new()),
                ours["tags"] == json!(["eu", "pvp"])
            ]),
            json!([
                theirs["name"],
                theirs["map"],
                theirs["numplayers"],
                theirs["maxplayers"],
                bots,
                theirs["password"],
                theirs["version"],
                names,
                has_tags
            ]),
            "{:?}",
            state.engine
        );
    }
}
