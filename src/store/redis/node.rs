//! A connection to one Redis process.

use std::net::SocketAddr;
use std::sync::OnceLock;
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

use super::flow_control::{FlowControl, WorkClass};
use crate::config::{self, RedisAddress, RedisCredentials};
use crate::store::RedisStatus;

/// The timeout for connecting and for each reply. A Redis process that takes longer is considered frozen or
/// unreachable.
const TIMEOUT: Duration = Duration::from_millis(1200);

pub(in crate::store) enum RedisCommand {
    Plain(Cmd),
    Pipeline(Pipeline),
    Script(ScriptInvocation<'static>),
}

/// An open connection to one Redis process.
pub(super) struct RedisNode {
    connection: MultiplexedConnection,
    pub address: RedisAddress,
    /// The reason why this connection can no longer be used. It is unset while the connection works.
    broken_by: OnceLock<&'static str>,
    /// The flow control for each class of work. It belongs to the connection, so that a new connection, which
    /// often follows an outage, starts with the lowest limits.
    flow_controls: [FlowControl; WorkClass::COUNT],
}

impl RedisNode {
    pub(super) async fn query<T: FromRedisValue>(&self, command: &RedisCommand) -> RedisResult<T> {
        let connection = &mut self.connection.clone();
        let result = match command {
            RedisCommand::Plain(command) => command.query_async(connection).await,
            RedisCommand::Pipeline(pipeline) => {
                pipeline.query_async(connection).await.map_err(first_error)
            }
            RedisCommand::Script(script) => script.invoke_async(connection).await,
        };
        match &result {
            // This primary has been demoted to a replica. Marking the connection as broken forces a
            // reconnect, and the same host name may then resolve to the new primary.
            Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::ReadOnly) => {
                self.broken_by
                    .get_or_init(|| "it is a read-only replica, and Muster needs the primary");
            }
            Err(error) if error.code().is_none() => {
                self.broken_by.get_or_init(|| "the connection was lost, or timed out");
            }
            _ => {}
        }
        result
    }

    /// Loads a script into Redis's script cache. A pipeline needs this first, because the redis crate loads a
    /// missing script automatically only when the script is invoked on its own.
    pub(super) async fn load(&self, script: &ScriptInvocation<'_>) -> RedisResult<String> {
        script.load_async(&mut self.connection.clone()).await
    }

    pub(super) fn flow_control(&self, class: WorkClass) -> &FlowControl {
        &self.flow_controls[class as usize]
    }

    /// Returns whether the connection has failed. The router replaces a broken connection, which also
    /// releases the requests that are waiting on a frozen process.
    pub(super) fn is_broken(&self) -> bool {
        self.broken_by().is_some()
    }

    pub(super) fn broken_by(&self) -> Option<&'static str> {
        self.broken_by.get().copied()
    }

    pub(super) async fn status(&self) -> RedisStatus {
        let info = self.info().await;
        RedisStatus {
            address: self.address.to_string(),
            maxmemory_policy: info.as_ref().and_then(|info| info.get("maxmemory_policy")),
            appendonly: info.and_then(|info| info.get("aof_enabled")),
        }
    }

    /// Returns the reply to `INFO`, or `None` if the command fails, as it does on servers that forbid it.
    pub(super) async fn info(&self) -> Option<InfoDict> {
        self.query(&RedisCommand::Plain(redis::cmd("INFO"))).await.ok()
    }
}

/// Returns the error of a pipeline's first failed command. The pipeline's own error exposes neither the error
/// code nor the details, which callers need.
fn first_error(error: RedisError) -> RedisError {
    let first = error.clone().into_server_errors().and_then(|errors| errors.first().cloned());
    first.map_or(error, |(_, first)| first.into())
}

/// Opens connections to Redis with the configured credentials and TLS settings.
#[derive(Clone)]
pub(super) struct Dialer {
    login: RedisConnectionInfo,
    tls: Option<TlsCertificates>,
    tls_name: Option<String>,
}

impl Dialer {
    pub(super) fn new(
        credentials: &RedisCredentials,
        database: u16,
        tls: bool,
        settings: &config::StoreSettings,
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

    pub(super) async fn dial(&self, address: &RedisAddress) -> RedisResult<RedisNode> {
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
            .set_dns_resolver(FixedHostResolver(address.host.clone()));
        let connection = client
            .get_multiplexed_async_connection_with_config(&limits)
            .await
            .map_err(with_advice)?;
        Ok(RedisNode {
            connection,
            address: address.clone(),
            broken_by: OnceLock::new(),
            flow_controls: std::array::from_fn(|class| {
                FlowControl::new(WorkClass::VARIANTS[class])
            }),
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

/// A DNS resolver that always resolves its own host, whatever name it is asked for. The redis crate checks
/// the certificate against the name that it connects to. To support `store.tls_name`, the crate is given that
/// name, and this resolver supplies the real host's address.
struct FixedHostResolver(String);

impl AsyncDNSResolver for FixedHostResolver {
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

fn certificates(settings: &config::StoreSettings) -> Result<TlsCertificates> {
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
