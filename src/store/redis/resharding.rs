//! Redirects commands to the new node while a cluster moves a slot between nodes.
//!
//! The old node owns the slot until every key has moved, and replies `ASK` for a key that has already left.
//! The new node serves that key only if the command is preceded by `ASKING`. A command whose keys are split
//! between the two nodes gets `TRYAGAIN`, and the router retries it later.

use std::collections::HashMap;
use std::sync::Arc;

use redis::{RedisError, RedisResult, Value};
use tokio::sync::Mutex;

use super::node::{Dialer, RedisCommand, RedisNode};
use crate::config::RedisAddress;

/// Connections to the nodes that slots are moving to. Such a node may not be the primary of any shard yet, so
/// the router may have no connection to it.
pub(super) struct ImportingNodes {
    dialer: Dialer,
    nodes: Mutex<HashMap<RedisAddress, Arc<RedisNode>>>,
}

impl ImportingNodes {
    pub(super) fn new(dialer: Dialer) -> Self {
        Self { dialer, nodes: Mutex::default() }
    }

    /// Sends the command to `primary`. If the reply is an `ASK` redirection, sends it to the node that is
    /// named.
    pub(super) async fn query(
        &self,
        primary: &RedisNode,
        command: &RedisCommand,
    ) -> RedisResult<Value> {
        match primary.query(command).await {
            Err(error) => match destination(&error, &primary.address) {
                Some(address) => Box::pin(self.follow(primary, address, command)).await,
                None => Err(error),
            },
            reply => reply,
        }
    }

    async fn follow(
        &self,
        primary: &RedisNode,
        address: RedisAddress,
        command: &RedisCommand,
    ) -> RedisResult<Value> {
        let importer = self.node(address).await?;
        let mut asking = redis::pipe();
        match command {
            RedisCommand::Plain(command) => {
                asking.cmd("ASKING").ignore().add_command(command.clone())
            }
            RedisCommand::Script(call) => {
                importer.load(call).await?;
                asking.cmd("ASKING").ignore().invoke_script(call)
            }
            RedisCommand::Pipeline(pipeline) => {
                let each = RedisCommand::Pipeline(pipeline.clone().ignore_errors().clone());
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
                    let answers: Vec<Value> =
                        importer.query(&RedisCommand::Pipeline(asking)).await?;
                    left.into_iter().zip(answers).for_each(|(reply, answer)| *reply = answer);
                }
                return Value::Array(replies).extract_error();
            }
        };
        importer.query(&RedisCommand::Pipeline(asking)).await.map(|(reply,)| reply)
    }

    async fn node(&self, address: RedisAddress) -> RedisResult<Arc<RedisNode>> {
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

pub(super) fn destination(error: &RedisError, asked: &RedisAddress) -> Option<RedisAddress> {
    let (address, _slot) = error.redirect_node().filter(|_| error.code() == Some("ASK"))?;
    let (host, port) = address.rsplit_once(':')?;
    // A node that does not know its own host name reports an empty one, which stands for the host that was
    // asked.
    let host = if host.is_empty() { &asked.host } else { host };
    Some(RedisAddress { host: host.into(), port: port.parse().ok()? })
}
