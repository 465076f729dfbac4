//! Writes a message as Muster's own JSON, or in the form that Discord or Slack takes.
//!
//! Strangers choose the servers' names. In a chat app, a name must not mention anyone, format the text or make a
//! link.

use serde_json::{Value, json};

use super::event::{Event, ServerChange, Stability};
use super::presence::STEADY_AFTER;
use super::queue::Message;
use crate::config::{WebhookEvent, WebhookFormat};
use crate::model::{Listing, Markup, server_name, shown};
use crate::site::{self, Site};

/// Discord allows 2,000 characters in a message, and Slack 3,000 in a block. This leaves room for the last line.
const MOST_CHARACTERS: usize = 1900;
/// Discord's message flag `SUPPRESS_EMBEDS`.
const NO_LINK_PREVIEWS: u32 = 1 << 2;

pub(super) fn write(message: &Message, format: WebhookFormat, site: &Site) -> Value {
    let link = match &message.named[..] {
        [Event::Server(change)] => page_url(&change.listing, site),
        _ => None,
    };
    match format {
        WebhookFormat::Json => as_json(message, site),
        WebhookFormat::Discord => {
            let link = link.map(|url| format!("\n<{url}>")).unwrap_or_default();
            let content = text(message, site, escape_for_discord) + &link;
            json!({ "content": content, "allowed_mentions": { "parse": [] }, "flags": NO_LINK_PREVIEWS })
        }
        WebhookFormat::Slack => {
            // Slack finds no mention or link in a `plain_text` block. It uses `text` only for notifications.
            let text = text(message, site, escape_for_slack);
            let words = json!({ "type": "section", "text": { "type": "plain_text", "text": text, "emoji": false } });
            let link = link.map(|url| {
                json!({ "type": "section", "text": { "type": "mrkdwn", "text": format!("<{url}|Open its page>") } })
            });
            let blocks = Vec::from_iter(std::iter::once(words).chain(link));
            json!({ "text": text, "mrkdwn": false, "blocks": blocks, "unfurl_links": false, "unfurl_media": false })
        }
    }
}

fn as_json(message: &Message, site: &Site) -> Value {
    let describe = |event: &Event| {
        let mut object = match event {
            Event::Server(ServerChange { listing, stability, .. }) => json!({
                "game": listing.id.game,
                "id": listing.stable_id(),
                "ip": listing.id.endpoint.ip,
                "port": listing.id.endpoint.port,
                "name": shown(&listing.details.name, listing.details.markup),
                "url": page_url(listing, site),
                "flapping": (*stability == Stability::Flapping).then_some(true),
                "changes": if let Stability::Settled(changes) = stability { Some(changes) } else { None },
            }),
            Event::Ban(ban) => json!({
                "id": ban.id, "target": ban.target, "game": ban.game, "reason": ban.reason,
                "author": ban.author, "expires_at": ban.expires_at,
            }),
        };
        object
            .as_object_mut()
            .into_iter()
            .for_each(|members| members.retain(|_, it| !it.is_null()));
        object
    };
    let list = if message.kind == WebhookEvent::BanAdded { "bans" } else { "servers" };
    let data =
        json!({ "count": message.count, list: Vec::from_iter(message.named.iter().map(describe)) });
    json!({ "type": message.kind, "timestamp": message.at, "data": data })
}

fn page_url(listing: &Listing, site: &Site) -> Option<String> {
    site.url_of(&site::server_path(&listing.id.game, listing.id_or_address()))
}

/// Returns one line for each event that fits, under a heading if there are several events.
fn text(message: &Message, site: &Site, escape: fn(&str) -> String) -> String {
    let mut lines = message.named.iter().map(|event| escape(&sentence(event, site)));
    if message.count == 1 {
        return lines.collect();
    }
    let what = match message.kind {
        WebhookEvent::ServerDown => "servers are down",
        WebhookEvent::ServerUp => "servers are up",
        WebhookEvent::BanAdded => "bans were added",
    };
    let (mut text, mut left) = (format!("{} {what}.", message.count), message.count);
    let length = |text: &str| text.encode_utf16().count();
    while let Some(line) =
        lines.next().filter(|line| length(&text) + length(line) < MOST_CHARACTERS)
    {
        (text, left) = (format!("{text}\n{line}"), left - 1);
    }
    if left > 0 { format!("{text}\n…and {left} more.") } else { text }
}

fn sentence(event: &Event, site: &Site) -> String {
    let ServerChange { listing, is_up, stability } = match event {
        Event::Server(change) => change,
        Event::Ban(ban) => {
            // The reason is cut short, so that the message fits even if each of its characters must be escaped.
            let reason: String = shown(&ban.reason, Markup::None).chars().take(200).collect();
            return format!("{} banned {ban}: {reason}", ban.author);
        }
    };
    let state = if *is_up { "up" } else { "down" };
    let news = match stability {
        Stability::Steady => format!("is {state}"),
        Stability::Flapping => format!(
            "is {state}, but keeps going down and coming back. The next notice will come when it has been \
             steady for {} minutes",
            STEADY_AFTER.as_secs() / 60
        ),
        Stability::Settled(changes) => format!("is {state} and steady, after {changes} changes"),
    };
    let (name, game) = (server_name(&listing.details), site.title(&listing.id.game));
    format!("{name} ({game}, {}) {news}.", listing.id.endpoint)
}

/// Puts a backslash before each character that can begin or end formatting, a mention, a link or an emoji. Discord
/// shows such a character as itself.
fn escape_for_discord(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        escaped.extend("\\*_~`|<>[]#@:/-".contains(c).then_some('\\'));
        escaped.push(c);
    }
    escaped
}

fn escape_for_slack(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Patch, RandomId, Timestamp};
    use crate::testing::listing;

    fn message(name: &str, count: usize) -> Message {
        let details = Patch { name: name.parse().ok(), ..Patch::default() }.into_details();
        let listing = Listing { details, ..listing("game", "192.0.2.1:1") };
        let event =
            Event::Server(ServerChange { listing, is_up: false, stability: Stability::Flapping });
        let (id, named) = (RandomId::lowest(), vec![event.clone(); count.min(10)]);
        Message { id, kind: event.kind(), at: Timestamp(0), named, count }
    }

    #[test]
    fn a_name_mentions_nobody_and_makes_no_link() {
        let message = message("@everyone <@1> <!channel> [a](http://b) `c` &", 1);
        let discord = write(&message, WebhookFormat::Discord, &Site::default());
        let escaped = r"\@everyone \<\@1\> \<!channel\> \[a\](http\:\/\/b) \`c\` & (game, 192.0.2.1\:1) is down";
        assert!(discord["content"].as_str().unwrap().starts_with(escaped), "{discord}");
        assert_eq!(discord["allowed_mentions"], json!({ "parse": [] }));
        let slack = write(&message, WebhookFormat::Slack, &Site::default());
        assert!(!slack.to_string().contains(['<', '>']), "{slack}");
        assert_eq!(
            (&slack["blocks"][0]["text"]["type"], &slack["mrkdwn"]),
            (&json!("plain_text"), &json!(false))
        );
    }

    #[test]
    fn the_longest_names_fit_in_a_chat_message() {
        for (name, count) in [("*", 1), ("*", 5000), ("&", 1), ("&", 5000), ("😀", 10)] {
            let message = message(&name.repeat(128), count);
            for escape in [escape_for_discord, escape_for_slack] {
                let text = text(&message, &Site::default(), escape);
                assert!(
                    text.encode_utf16().count() <= 2000 && text.ends_with("more.") == (count > 1),
                    "{text}"
                );
            }
        }
    }
}
