//! Compares Muster with Caddy for a gzip list over HTTP/3. Both serve the same bytes with the same
//! certificate.

use std::cell::Cell;
use std::net::SocketAddr;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use futures_util::future::try_join_all;
use muster_rigs::{Caller, LOCALHOST, Muster, Process, Site, Via, free_ports};

use super::bench::{Bench, GAME, per_cpu_second, pinned, register};
use super::result::Measurement;
use crate::fleet::{Fleet, fields};

const AT_ONCE: usize = 16;

struct ServerUnderTest<'a> {
    process: &'a Process,
    site: Site,
    path: &'a str,
}

pub(super) async fn run(bench: &Bench) -> Result<Vec<Measurement>> {
    let muster = bench.launch(&format!("games.{GAME}.ttl = \"1h\"")).start().await;
    register(muster.http, Fleet::on_loopback(1000)?, fields).await?;
    let (path, trusted) =
        (format!("/v1/games/{GAME}/servers"), std::fs::read(muster.certificate())?);
    let site = |address| Site::new(address, "localhost", &trusted);
    let ours = ServerUnderTest { process: &muster.process, site: site(muster.https), path: &path };
    let list = ours.caller().get(&path).await.body;
    let (caddy, address) = caddy(&muster, &list).await?;
    let theirs = ServerUnderTest { process: &caddy, site: site(address), path: "/list" };

    let mut measurements = Vec::new();
    for (connection, is_new) in [("a new", true), ("an open", false)] {
        let rate = async |server: &ServerUnderTest<'_>| {
            let work = server.load(bench, is_new, &list);
            per_cpu_second([server.process], work).await.map(|[rate]| rate)
        };
        let round = async || Ok([rate(&ours).await?, rate(&theirs).await?]);
        let [ours, theirs] = bench.alternate("HTTP/3", round).await?;
        let what = format!("HTTP/3 list, {connection} connection / Caddy");
        measurements.push(Measurement::speed(&what, &ours, &theirs, 1.5));
    }
    Ok(measurements)
}

impl ServerUnderTest<'_> {
    fn caller(&self) -> Caller {
        Caller::new(LOCALHOST, &self.site, Via::Http3).header("accept-encoding", "gzip")
    }

    /// Requests the list repeatedly for one run, and returns the number of replies. If `is_new`, each request
    /// uses a new connection.
    async fn load(&self, bench: &Bench, is_new: bool, list: &[u8]) -> Result<u64> {
        let (end, count) = (Instant::now() + bench.run_time, Cell::new(0));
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
