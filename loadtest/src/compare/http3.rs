//! A gzip list over HTTP/3, beside Caddy with the same bytes and the same certificate.

use std::cell::Cell;
use std::net::SocketAddr;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use futures_util::future::try_join_all;
use muster_rigs::{Caller, LOCALHOST, Muster, Process, Site, Via, free_ports};

use super::bench::{Bench, GAME, per_cpu_second, pinned, register};
use super::result::Finding;
use crate::fleet::{Fleet, fields};

const AT_ONCE: usize = 16;

struct Contender<'a> {
    process: &'a Process,
    site: Site,
    path: &'a str,
}

pub(super) async fn run(bench: &Bench) -> Result<Vec<Finding>> {
    let muster = bench.launch(&format!("games.{GAME}.ttl = \"1h\"")).start().await;
    register(muster.http, Fleet::on_loopback(1000)?, fields).await?;
    let (path, trusted) =
        (format!("/v1/games/{GAME}/servers"), std::fs::read(muster.certificate())?);
    let site = |address| Site::new(address, "localhost", &trusted);
    let ours = Contender { process: &muster.process, site: site(muster.https), path: &path };
    let list = ours.caller().get(&path).await.body;
    let (caddy, address) = caddy(&muster, &list).await?;
    let theirs = Contender { process: &caddy, site: site(address), path: "/list" };

    let mut findings = Vec::new();
    for (connection, is_new) in [("a new", true), ("an open", false)] {
        let rate = async |contender: &Contender<'_>| {
            let work = contender.load(bench, is_new, &list);
            per_cpu_second([contender.process], work).await.map(|[rate]| rate)
        };
        let round = async || Ok([rate(&ours).await?, rate(&theirs).await?]);
        let [ours, theirs] = bench.alternate("HTTP/3", round).await?;
        let what = format!("HTTP/3 list, {connection} connection / Caddy");
        findings.push(Finding::speed(&what, &ours, &theirs, 1.5));
    }
    Ok(findings)
}

impl Contender<'_> {
    fn caller(&self) -> Caller {
        Caller::new(LOCALHOST, &self.site, Via::Http3).header("accept-encoding", "gzip")
    }

    /// Returns how many lists came in one run.
    async fn load(&self, bench: &Bench, is_new: bool, list: &[u8]) -> Result<u64> {
        let (end, count) = (Instant::now() + bench.run, Cell::new(0));
        let keep_asking = async |_| {
            let open = self.caller();
            while Instant::now() < end {
                let caller = if is_new { self.caller() } else { open.clone() };
                let reply =
                    caller.try_send("GET", self.path, "").await.map_err(|why| anyhow!(why))?;
                ensure!(reply.body == list, "another reply came, with status {}", reply.status);
                count.set(count.get() + 1);
            }
            Ok(())
        };
        try_join_all((0..AT_ONCE).map(keep_asking)).await.map(|_| count.get())
    }
}

async fn caddy(muster: &Muster, list: &[u8]) -> Result<(Process, SocketAddr)> {
    let ([address], home) = (free_ports(LOCALHOST), muster.launch.directory());
    let settings = format!(
        "{{\nadmin off\nauto_https off\n}}\n:{} {{\nbind {LOCALHOST}\n\
         tls muster-data/cert.pem muster-data/key.pem\nheader Content-Encoding gzip\n\
         header Content-Type application/json\nfile_server\n}}\n",
        address.port()
    );
    std::fs::write(home.join("list"), list)?;
    std::fs::write(home.join("Caddyfile"), settings)?;
    let mut caddy = Process::spawn(pinned("caddy").arg("run").current_dir(home).env("HOME", home));
    caddy.until_logged("serving initial configuration").await;
    Ok((caddy, address))
}
