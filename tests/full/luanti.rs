//! Tests the real Luanti server and client. By default they contact a public server list, so they run in a
//! namespace that has only loopback.

use std::path::Path;
use std::process::Command;

use muster_rigs::{LOCALHOST, Muster, Process, eventually};
use serde_json::{Value, json};

use crate::namespace::Namespace;
use crate::support::*;

fn game(program: &str, muster: &Muster, settings: &str) -> Command {
    let home = muster.launch.directory();
    let file = home.join(program).with_extension("conf");
    std::fs::write(&file, format!("serverlist_url = {}\n{settings}", muster.url())).unwrap();
    let mut command = Command::new(Path::new("/usr/games").join(program));
    command.env("HOME", home).env("no_proxy", "*").arg("--config").arg(file);
    command
}

async fn list(muster: &Muster) -> Value {
    muster.from(LOCALHOST).get("/list").await.expect(200)["list"].take()
}

/// Returns the text on an X display, as read by OCR. The screenshot stays in the build folder for debugging.
fn read_screen(display: &str) -> String {
    let picture = Path::new(env!("CARGO_TARGET_TMPDIR")).join("luanti.png");
    let script =
        "import -window root \"$0\" && convert \"$0\" -resize 200% -negate png:- | tesseract - -";
    let mut command = Command::new("sh");
    command.args(["-c", script]).arg(picture).env("DISPLAY", display).env("OMP_THREAD_LIMIT", "1");
    String::from_utf8_lossy(&command.output().unwrap().stdout).into_owned()
}

#[tokio::test]
async fn a_real_server_is_listed_checked_shown_and_unlisted() {
    let _namespace = Namespace::enter_new();
    let muster = launch().settings(&format!("{LUANTI}{LUANTI_CHECK}")).start().await;
    let settings = "server_announce = true\nserver_name = Crimson Harbour\nserver_address = example.com\n\
                    server_description = Dig and build\nipv6_server = false\nport = 30000\n";
    let mut server = game("minetestserver", &muster, settings);
    let mut server = Process::spawn(server.args(["--gameid", "minetest", "--worldname", "world"]));
    eventually("it is listed", async || list(&muster).await != json!([])).await;
    let listed = list(&muster).await[0].take();
    assert_eq!([&listed["name"], &listed["address"]], ["Crimson Harbour", "127.0.0.1"]);
    assert!(listed["mods"].as_array().unwrap().contains(&"farming".into()), "{listed}");
    let is_reachable = async || muster.list("luanti").await["servers"][0]["reachable"] == true;
    eventually("it is checked", is_reachable).await;

    let options = ["-displayfd", "1", "-screen", "0", "1280x720x24", "-nolisten", "unix"];
    let mut screen = Process::spawn(Command::new("Xvfb").args(options));
    screen.until_logged("\n").await;
    let display = format!(":{}", screen.log().trim());
    let settings = "maintab_LAST = online\nmenu_clouds = false\nscreen_w = 1280\nscreen_h = 720\n\
                    fps_max = 5\nfps_max_unfocused = 5\nenable_sound = false\n";
    let _client = Process::spawn(game("minetest", &muster, settings).env("DISPLAY", &display));
    eventually("the client shows it", async || read_screen(&display).contains("Crimson Harbour"))
        .await;

    server.signal("TERM");
    server.wait().await;
    assert_eq!(list(&muster).await, json!([]));
}
