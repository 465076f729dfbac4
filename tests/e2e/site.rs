//! Tests the site's name and logo, the games' titles, Join links, previews and badges.

use muster_rigs::{LOCALHOST, Muster, host};
use serde_json::json;

use crate::support::*;

const SITE: &str = "site = { name = 'Frost <servers>', url = 'https://frost.example/', logo = 'Logo.PNG', about = 'For <all>' }
games.game = { title = 'Frost Aréna', join_url = 'steam://connect/{host}:{port}' }
games.quiet.title = 'Quiet'\n";
const NAME: &str = "\"><script>&{port}\u{ffff}";

async fn page(muster: &Muster, path: &str) -> String {
    let reply = muster.from(LOCALHOST).get(path).await;
    assert!(!reply.text().contains("<script>"), "{path}");
    reply.text()
}

#[tokio::test]
async fn pages_carry_the_site_and_a_name_stays_text() {
    let launch = launch().settings(&format!("{PROXY}{SITE}"));
    assert!(
        run(&launch, &["check-config"]).unwrap_err().contains("site.logo: cannot use Logo.PNG")
    );
    std::fs::write(launch.directory().join("Logo.PNG"), "an image").unwrap();
    let muster = launch.start().await;
    register_proxied(
        &muster,
        "2001:db8::1",
        &json!({"name": NAME, "players": 3, "max_players": 8}),
    )
    .await
    .expect(201);
    register(&muster, host(1), json!({"joinable": true})).await;

    let server = "/games/game/servers/%5B2001%3Adb8%3A%3A1%5D%3A7777";
    for (path, expected) in [
        (
            "/",
            &[
                "<h1>Frost &#60;servers&#62;</h1>",
                "For &#60;all&#62;",
                "<strong>Frost Aréna",
                "<strong>Quiet",
            ][..],
        ),
        ("/?search=ARENA", &["<strong>Frost Aréna"]),
        (
            "/games/game",
            &[
                "<h1>Frost Aréna</h1>",
                r#"og:description" content="2 servers"#,
                r#"href="steam://connect/[2001:db8::1]:7777""#,
            ],
        ),
        (
            server,
            &[
                &format!(r#"og:url" content="https://frost.example{server}""#),
                "with 3 / 8 players",
                "steam://connect/",
            ],
        ),
        ("/games/game/servers/192.0.2.1:1", &["The servers of Frost Aréna"]),
    ] {
        let html = muster.from(LOCALHOST).header("accept", "text/html").get(path).await.text();
        let everywhere = [
            " · Frost &#60;servers&#62;</title>",
            r#"og:image" content="https://frost.example/assets/logo""#,
        ];
        for text in expected.iter().chain(&everywhere) {
            assert!(html.contains(text) && !html.contains("<script>"), "{text} is not in {html}");
        }
    }
    // A host that needs an introduction has no Join link.
    assert_eq!(page(&muster, "/games/game").await.matches("steam://").count(), 1);
    let logo = muster.from(LOCALHOST).get("/assets/logo").await;
    assert_eq!((logo.header("content-type"), logo.text().as_str()), ("image/png", "an image"));

    let badge = muster.from(LOCALHOST).get(&format!("{server}/badge.svg")).await;
    assert_eq!(
        (badge.header("content-type"), badge.header("access-control-allow-origin")),
        ("image/svg+xml", "*")
    );
    std::fs::write(launch.directory().join("badge.svg"), &badge.body).unwrap();
    let script =
        "import xml.etree.ElementTree as tree; print(tree.parse('badge.svg').getroot()[0].text)";
    let parsed = std::process::Command::new("python3")
        .args(["-c", script])
        .current_dir(launch.directory())
        .output();
    assert_eq!(
        String::from_utf8(parsed.unwrap().stdout).unwrap(),
        "\"><script>&{port}: online · 3 / 8\n"
    );
    assert!(page(&muster, "/games/game/servers/192.0.2.1:1/badge.svg").await.contains("offline"));

    assert!(reload(&muster, "games.game.title = 'Thaw'").await);
    assert!(page(&muster, "/games/game").await.contains("<title>Thaw · Muster</title>"));
}

#[test]
fn mistakes_in_the_settings_are_named() {
    for (settings, expected) in [
        ("site.url = 'frost.example'", "site.url: must be a URL"),
        ("site.logo = 'logo.bmp'", "must end in .svg"),
        ("games.game.join_url = '{host}:{port}'", "must begin with a scheme"),
        ("games.game.join_url = 'game://{name}'", "only the placeholders"),
        ("[[webhooks]]\nurl = 'discord.com/hook'", "webhook 1: url must be"),
        (
            "[[webhooks]]\nurl = 'http://a'\nevents = ['server.gone']",
            "expected one of `server.down`",
        ),
        (
            "[[webhooks]]\nurl = 'http://a'\nformat = 'slack'\nsecret = 'sixteen-characters'",
            "only the json format",
        ),
        ("[[webhooks]]\nurl = 'http://a'\nsecret = 'whsec_?'", "base64"),
        (
            "[[webhooks]]\nurl = 'http://a'\nservers = ['home']",
            "neither a server's id nor an address",
        ),
    ] {
        let error = run(&launch().settings(settings), &["check-config"]).unwrap_err();
        assert!(error.contains(expected), "{settings}: {error}");
    }
}
