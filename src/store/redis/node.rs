//! A connection to one Redis process.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, Cmd, ConnectionAddr, ErrorKind, FromRedisValue,
    InfoDict, IntoConnectionInfo, Pipeline, RedisConnectionInfo, RedisResult, ScriptInvocation,
    ServerErrorKind, TlsCertificates,
};

use crate::config::{self, Address, Credentials};

/// A process that takes longer is taken to be frozen or cut off.
const TIMEOUT: Duration = Duration::from_millis(1200);

pub(super) enum Command {
    Plain(Cmd),
    Pipeline(Pipeline),
    Script(ScriptInvocation<'static>),
}

pub(super) struct Node {
    connection: MultiplexedConnection,
    broken: AtomicBool,
}

impl Node {
    pub(super) async fn query<T: FromRedisValue>(&self, command: &Command) -> RedisResult<T> {
        let connection = &mut self.connection.clone();
        let result = match command {
            Command::Plain(command) => command.query_async(connection).await,
            Command::Pipeline(pipeline) => pipeline.query_async(connection).await,
            Command::Script(script) => script.invoke_async(connection).await,
        };
        // A demoted primary counts too: its name may now resolve to its successor.
        if result.as_ref().is_err_and(|error| {
            error.code().is_none() || error.kind() == ErrorKind::Server(ServerErrorKind::ReadOnly)
        }) {
            self.broken.store(true, Relaxed);
        }
        result
    }

    /// A broken node is replaced, which also frees the requests that wait on a frozen process.
    pub(super) fn is_broken(&self) -> bool {
        self.broken.load(Relaxed)
    }

    /// `None` where `INFO` is forbidden.
    pub(super) async fn info(&self) -> Option<InfoDict> {
        self.query(&Command::Plain(redis::cmd("INFO"))).await.ok()
    }
}

#[derive(Clone)]
pub(super) struct Dialer {
    login: RedisConnectionInfo,
    tls: Option<TlsCertificates>,
}

impl Dialer {
    pub(super) fn new(
        credentials: &Credentials,
        database: u16,
        tls: bool,
        settings: &config::Store,
    ) -> Result<Self> {
        let mut login =
            RedisConnectionInfo::default().set_db(database.into()).set_skip_set_lib_name();
        if let Some(user) = &credentials.user {
            login = login.set_username(user);
        }
        if let Some(password) = &credentials.password {
            login = login.set_password(password.expose());
        }
        ensure!(
            tls || (settings.ca.is_none() && settings.client_cert.is_none()),
            "store.ca and store.client_cert need a URL that starts with rediss"
        );
        Ok(Self { login, tls: tls.then(|| certificates(settings)).transpose()? })
    }

    pub(super) async fn dial(&self, address: &Address) -> RedisResult<Node> {
        let (host, port) = (address.host.clone(), address.port);
        let target = match self.tls {
            Some(_) => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
            None => ConnectionAddr::Tcp(host, port),
        };
        let info = target
            .into_connection_info()?
            .set_redis_settings(self.login.clone())
            .set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let client = match &self.tls {
            Some(certificates) => Client::build_with_tls(info, certificates.clone())?,
            None => Client::open(info)?,
        };
        let limits = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT));
        let connection = client.get_multiplexed_async_connection_with_config(&limits).await?;
        Ok(Node { connection, broken: false.into() })
    }
}

fn certificates(settings: &config::Store) -> Result<TlsCertificates> {
    let read = |path: &Option<std::path::PathBuf>| {
        let read = |path: &std::path::Path| {
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
        };
        path.as_deref().map(read).transpose()
    };
    let client = read(&settings.client_cert)?.zip(read(&settings.client_key)?);
    Ok(TlsCertificates {
        root_cert: read(&settings.ca)?,
        client_tls: client
            .map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key }),
    })
}
