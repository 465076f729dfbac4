//! A connection to one Redis process.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use redis::aio::MultiplexedConnection;
use redis::io::AsyncDNSResolver;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, Cmd, ConnectionAddr, ErrorKind, FromRedisValue,
    InfoDict, IntoConnectionInfo, Pipeline, RedisConnectionInfo, RedisError, RedisFuture,
    RedisResult, ScriptInvocation, ServerErrorKind, TlsCertificates,
};
use strum::{EnumCount, VariantArray};

use super::pace::{Lane, Pace};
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
    pub address: Address,
    broken: AtomicBool,
    /// A new connection starts slowly, since it often follows an outage.
    paces: [Pace; Lane::COUNT],
}

impl Node {
    pub(super) async fn query<T: FromRedisValue>(&self, command: &Command) -> RedisResult<T> {
        let connection = &mut self.connection.clone();
        let result = match command {
            Command::Plain(command) => command.query_async(connection).await,
            Command::Pipeline(pipeline) => {
                pipeline.query_async(connection).await.map_err(first_error)
            }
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

    /// A script in a pipeline is not loaded by itself.
    pub(super) async fn load(&self, script: &ScriptInvocation<'_>) -> RedisResult<String> {
        script.load_async(&mut self.connection.clone()).await
    }

    pub(super) fn pace(&self, lane: Lane) -> &Pace {
        &self.paces[lane as usize]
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

/// A pipeline's error gives neither the code nor the details of its commands' errors.
fn first_error(error: RedisError) -> RedisError {
    let first = error.clone().into_server_errors().and_then(|errors| errors.first().cloned());
    first.map_or(error, |(_, first)| first.into())
}

#[derive(Clone)]
pub(super) struct Dialer {
    login: RedisConnectionInfo,
    tls: Option<TlsCertificates>,
    tls_name: Option<String>,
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
            tls || (settings.ca.is_none()
                && settings.client_cert.is_none()
                && settings.tls_name.is_none()),
            "store.ca, store.client_cert and store.tls_name need a URL that starts with rediss"
        );
        let tls = tls.then(|| certificates(settings)).transpose()?;
        Ok(Self { login, tls, tls_name: settings.tls_name.clone() })
    }

    pub(super) async fn dial(&self, address: &Address) -> RedisResult<Node> {
        let (host, port) = (self.tls_name.as_ref().unwrap_or(&address.host).clone(), address.port);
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
            .set_response_timeout(Some(TIMEOUT))
            .set_dns_resolver(Fixed(address.host.clone()));
        let connection = client
            .get_multiplexed_async_connection_with_config(&limits)
            .await
            .map_err(with_advice)?;
        Ok(Node {
            connection,
            address: address.clone(),
            broken: false.into(),
            paces: std::array::from_fn(|lane| Pace::new(Lane::VARIANTS[lane])),
        })
    }
}

fn with_advice(error: RedisError) -> RedisError {
    let text = error.to_string();
    if !text.contains("not valid for name") {
        return error;
    }
    std::io::Error::other(format!("{text}; set store.tls_name to the name in the certificate"))
        .into()
}

/// Resolves one host, whatever it is asked for. The redis crate expects a certificate to have the
/// name that was dialled, so this is how to dial one name and reach another.
struct Fixed(String);

impl AsyncDNSResolver for Fixed {
    fn resolve<'a, 'b: 'a>(
        &'a self,
        _: &'b str,
        port: u16,
    ) -> RedisFuture<'a, Box<dyn Iterator<Item = SocketAddr> + Send + 'a>> {
        Box::pin(async move {
            Ok(Box::new(tokio::net::lookup_host((self.0.as_str(), port)).await?) as _)
        })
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
