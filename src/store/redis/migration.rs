//! Follows keys to their new node while a cluster moves their slot.
//!
//! The old node answers `ASK` for a key that has left. The new one serves it only if `ASKING` comes
//! just before, and the slot's owner does not change until every key has moved. A command whose keys
//! are on both nodes gets `TRYAGAIN`, and has to wait.

use std::collections::HashMap;
use std::sync::Arc;

use redis::{FromRedisValue, RedisError, RedisResult, Value};
use tokio::sync::Mutex;

use super::node::{Command, Dialer, Node};
use crate::config::Address;

/// Connections to the nodes that slots have moved to. A new node is no shard's primary yet.
pub(super) struct Importers {
    dialer: Dialer,
    nodes: Mutex<HashMap<Address, Arc<Node>>>,
}

impl Importers {
    pub(super) fn new(dialer: Dialer) -> Self {
        Self { dialer, nodes: Mutex::default() }
    }

    /// Sends the command to `primary`, and on to wherever that says its keys have gone.
    pub(super) async fn query<T: FromRedisValue>(
        &self,
        primary: &Node,
        command: &Command,
    ) -> RedisResult<T> {
        match primary.query(command).await {
            Err(error) => match destination(&error, &primary.address) {
                Some(address) => Box::pin(self.follow(primary, address, command)).await,
                None => Err(error),
            },
            reply => reply,
        }
    }

    async fn follow<T: FromRedisValue>(
        &self,
        primary: &Node,
        address: Address,
        command: &Command,
    ) -> RedisResult<T> {
        let importer = self.node(address).await?;
        let mut asking = redis::pipe();
        match command {
            Command::Plain(command) => asking.cmd("ASKING").ignore().add_command(command.clone()),
            Command::Script(call) => {
                importer.load(call).await?;
                asking.cmd("ASKING").ignore().invoke_script(call)
            }
            Command::Pipeline(pipeline) => {
                let each = Command::Pipeline(pipeline.clone().ignore_errors().clone());
                let mut replies: Vec<Value> = primary.query(&each).await?;
                let has_left = |reply: &Value| matches!(reply, Value::ServerError(error) if error.code() == "ASK");
                let mut left = Vec::new();
                for (command, reply) in pipeline.cmd_iter().zip(&mut replies) {
                    if has_left(reply) {
                        asking.cmd("ASKING").ignore().add_command(command.clone());
                        left.push(reply);
                    }
                }
                if !left.is_empty() {
                    let answers: Vec<Value> = importer.query(&Command::Pipeline(asking)).await?;
                    left.into_iter().zip(answers).for_each(|(reply, answer)| *reply = answer);
                }
                return Ok(redis::from_redis_value(Value::Array(replies).extract_error()?)?);
            }
        };
        importer.query(&Command::Pipeline(asking)).await.map(|(reply,)| reply)
    }

    async fn node(&self, address: Address) -> RedisResult<Arc<Node>> {
        let mut nodes = self.nodes.lock().await;
        nodes.retain(|_, node| !node.is_broken());
        if let Some(node) = nodes.get(&address) {
            return Ok(node.clone());
        }
        let node = Arc::new(self.dialer.dial(&address).await?);
        nodes.insert(address, node.clone());
        Ok(node)
    }
}

pub(super) fn destination(error: &RedisError, asked: &Address) -> Option<Address> {
    let (address, _slot) = error.redirect_node().filter(|_| error.code() == Some("ASK"))?;
    let (host, port) = address.rsplit_once(':')?;
    // A node that does not know its own name means the one that was dialled.
    let host = if host.is_empty() { &asked.host } else { host };
    Some(Address { host: host.into(), port: port.parse().ok()? })
}
