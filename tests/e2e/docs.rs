//! Tests that the commands, settings and links in the docs work.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use muster_rigs::{A2sState, Dns, GameServer, Muster, Process, eventually, random_loopback_ip};

use crate::support::*;

fn pages() -> Vec<PathBuf> {
    let folders = [root().into(), root().join("docs")];
    let files = folders.into_iter().flat_map(|folder: PathBuf| fs::read_dir(folder).unwrap());
    let paths = files.map(|file| file.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

/// Returns the contents of the page's fenced code blocks that are in `language`.
fn blocks(page: impl AsRef<Path>, language: &str) -> Vec<String> {
    let text = fs::read_to_string(root().join(page)).unwrap();
    let fence = format!("```{language}\n");
    text.split(&fence).skip(1).map(|rest| rest.split("```").next().unwrap().into()).collect()
}

/// Returns a shell command for each `sh` block of the page that begins with `curl`, `muster` or a function. The example URLs are
/// replaced with this front end's URL.
fn commands(page: &str, muster: &Muster) -> Vec<Command> {
    let programs = Path::new(env!("CARGO_BIN_EXE_muster")).parent().unwrap().display().to_string();
    let command = |block: String| {
        let script = block
            .replace("http://127.0.0.1:8080", &muster.url())
            .replace("https://tracker.example.com", &muster.url());
        let mut shell = Command::new("bash");
        shell.args(["-ec", &script]).current_dir(muster.launch.directory());
        shell.env("PATH", format!("{programs}:{}", std::env::var("PATH").unwrap()));
        shell.env("MUSTER_URL", muster.url()).env("MUSTER_ADMIN", muster.admin.to_string());
        shell
    };
    blocks(page, "sh")
        .into_iter()
        .filter(|block| ["curl", "muster", "write()"].iter().any(|start| block.starts_with(start)))
        .map(command)
        .collect()
}

#[tokio::test]
async fn the_commands_in_the_docs_work() {
    let muster = launch().without_env("MUSTER_ADMIN_TOKEN").start().await;
    let mut printed = String::new();
    for mut command in
        ["README.md", "docs/moderation.md"].into_iter().flat_map(|page| commands(page, &muster))
    {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{command:?}: {output:?}");
        printed += str::from_utf8(&output.stdout).unwrap();
    }
    for expected in ["\"total\":1", "0/16", "Servers: 1.", "ban.lift"] {
        assert!(printed.contains(expected), "{expected} is not in {printed}");
    }

    let muster = launch().start().await;
    let _announcer = Process::spawn(&mut commands("docs/guide.md", &muster).remove(0));
    eventually("it is listed", async || {
        muster.list("mygame").await["servers"][0]["name"] == "Friday night"
    })
    .await;
}

#[tokio::test]
async fn the_guides_print_what_they_say() {
    for (page, skipped, expected) in [
        ("docs/guide.md", 1, "Friday night is at 127.0.0.1:7777\n"),
        ("docs/quick-play.md", 0, "Veterans\nno server; host one: true\n"),
        ("docs/publishers.md", 0, "[\"198.51.100.7 1.0\"]\n[]\n[\"198.51.100.7 1.1\"]\n"),
    ] {
        let settings: String =
            blocks(page, "toml").into_iter().filter(|it| it.contains("publishers")).collect();
        let (muster, mut printed) = (launch().settings(&settings).start().await, String::new());
        for mut command in commands(page, &muster).into_iter().skip(skipped) {
            let output = command.output().unwrap();
            assert!(output.status.success(), "{command:?}: {output:?}");
            printed += str::from_utf8(&output.stdout).unwrap();
        }
        assert_eq!(printed, expected);
    }
}

#[test]
fn the_settings_in_the_docs_are_valid() {
    let launch = launch();
    let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    fs::write(launch.directory().join("fullchain.pem"), identity.cert.pem()).unwrap();
    fs::write(launch.directory().join("privkey.pem"), identity.signing_key.serialize_pem())
        .unwrap();
    fs::write(launch.directory().join("logo.svg"), "<svg/>").unwrap();
    let all = pages().into_iter().flat_map(|page| blocks(page, "toml"));
    // One TOML block is an example of a game's `Cargo.toml` and not of Muster's settings, so skip it.
    let examples: Vec<_> = all.filter(|block| !block.starts_with("muster-tracker")).collect();
    assert!(examples.len() >= 8, "{examples:?}");
    for example in examples {
        let launch = launch.clone().settings(&example.replace("/etc/muster/", ""));
        run(&launch, &["check-config"]).unwrap_or_else(|error| panic!("{error} in:\n{example}"));
    }
}

/// Returns the anchors that GitHub generates for the page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.chars().filter(|&letter| letter.is_alphanumeric() || letter == '-').collect()
    };
    let text = fs::read_to_string(page).unwrap();
    text.lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_in_the_docs_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor);
            if !(target.exists() && has_anchor()) {
                broken.push(format!("{link} in {}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[tokio::test]
async fn the_guide_to_watching_lists_a_minecraft_server_and_two_steam_servers() {
    const PAGE: &str = "docs/watching.md";
    let craft = GameServer::minecraft(
        random_loopback_ip(),
        serde_json::json!({"description": "§aOur world"}),
    )
    .await;
    let mut records = vec![
        format!(
            "srv-host=_minecraft._tcp.play.example.org,node.example.org,{}",
            craft.address.port()
        ),
        format!("host-record=node.example.org,{}", craft.address.ip()),
    ];
    let mut games = Vec::new();
    for name in ["rust", "eu"] {
        let ip = random_loopback_ip();
        records.push(format!("host-record={name}.example.org,{ip}"));
        games.push(GameServer::a2s((ip, 28017), A2sState::named(name, 1)).await);
    }
    let dns = Dns::start(&records).await;
    let settings =
        format!("checks.allow_private = true\n{}{}", dns.setting(), blocks(PAGE, "toml")[0]);
    let muster = launch().without_env("MUSTER_ADMIN_TOKEN").settings(&settings).start().await;
    let output = |command: &mut Command| {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{command:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let [add, import, look, remove] = &mut commands(PAGE, &muster)[..] else {
        panic!("the guide has four steps")
    };
    output(add);
    assert!(output(import).starts_with("Added 2 servers"));
    eventually("it shows what is up and what is down", async || {
        let printed = output(look);
        printed.contains("Our world")
            && printed.contains("the DNS has no address")
            && muster.listed("rust").await.len() == 2
    })
    .await;
    assert_eq!(output(remove), "Removed us.example.org.\n");
}
