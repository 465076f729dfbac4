//! Reads from a Muster binary the names that other programs depend on, as one line of text for each name.

use std::collections::BTreeSet;

use crate::{LOCALHOST, Launch, Muster};

/// Returns a line for each route and for each of its query parameters, such as
/// `admin GET /admin/v1/bans ?limit`.
pub async fn routes(muster: &Muster) -> BTreeSet<String> {
    let mut routes = BTreeSet::new();
    for (listener, caller) in [("public", muster.from(LOCALHOST)), ("admin", muster.admin())] {
        let document = caller.get("/openapi.json").await.expect(200);
        for (path, methods) in document["paths"].as_object().unwrap() {
            for (method, operation) in methods.as_object().unwrap() {
                let route = format!("{listener} {} {path}", method.to_uppercase());
                let parameters = operation["parameters"].as_array().into_iter().flatten();
                routes.extend(
                    parameters.filter(|parameter| parameter["in"] == "query").map(|parameter| {
                        format!("{route} ?{}", parameter["name"].as_str().unwrap())
                    }),
                );
                routes.insert(format!("{route} #{}", operation["operationId"].as_str().unwrap()));
            }
        }
    }
    routes
}

/// Returns a line for each metric with its type, and one for each value of its labels. The labels `version`
/// and `commit` are left out, because they change with the build.
pub async fn metric_names(muster: &Muster) -> BTreeSet<String> {
    let text = muster.admin().get("/metrics").await.text();
    let mut names = BTreeSet::new();
    for line in text.lines() {
        if let Some(typed) = line.strip_prefix("# TYPE ") {
            names.insert(typed.to_owned());
        } else if let Some((name, labels)) = line.split_once('{') {
            let labels = labels.split_once('}').unwrap().0.split(',');
            let fixed = labels
                .filter(|label| !label.starts_with("version=") && !label.starts_with("commit="));
            names.extend(fixed.map(|label| format!("{name} {label}")));
        }
    }
    names
}

/// Returns a line for each flag and environment variable of each command, as its `--help` lists them.
pub fn commands(launch: &Launch) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let mut unread = vec![vec!["muster".to_owned()]];
    while let Some(words) = unread.pop() {
        let help = launch.command().args(&words[1..]).arg("--help").output().unwrap().stdout;
        let help = String::from_utf8(help).unwrap();
        let help = help.split("Examples:").next().unwrap();
        let command = words.join(" ");
        let is_name = |word: &&str| word.starts_with("--") || word.starts_with("MUSTER_");
        let found = help.split(|c: char| !c.is_alphanumeric() && c != '-' && c != '_');
        names.extend(found.filter(is_name).map(|name| format!("{command} {name}")));

        let listing = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        for line in listing.take_while(|line| !line.is_empty()) {
            let name = line.strip_prefix("  ").unwrap().split(' ').next().unwrap();
            if !["", "help"].contains(&name) {
                unread.push([words.as_slice(), &[name.to_owned()]].concat());
            }
        }
    }
    names
}
