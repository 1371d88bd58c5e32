//! How a machine becomes a node, and how it is known again.

use itertools::Itertools;
use oclave_protocol::{
    NodeId, Secret, Size, TokenId,
    api::{JoinToken, NewJoinToken, OpenJoinToken, Page, Role},
    control::{Hello, JoinRequest, Joined},
};

use super::{Cluster, NodeRecord};
use crate::{
    Caller, Error, Paging, Result,
    accounts::{
        active_users,
        credentials::{self, Credential, Kind},
    },
    dispatch::Connection,
    limits,
    store::{self, Statement, sql},
};

const JOINS_PER_TOKEN: u32 = 100_000;
const SHORTEST_KEY: usize = 16;
/// Leaves room for the number that makes a name unique.
const STEM_BYTES: usize = limits::NAME_BYTES - 8;
/// A few for each device, at most, are not yet settled.
const HELD_ATTEMPTS: usize = 2048;
const HELD_SLICES: usize = 8192;
const DESCRIPTION_BYTES: usize = 16 << 20;
const ADDRESSES: usize = 64;

impl Cluster {
    pub async fn join_token(&self, caller: &Caller, new: NewJoinToken) -> Result<JoinToken> {
        caller.require(Role::Admin)?;
        let mut token = Credential::new(Kind::Join, caller.user.id, new.expires_in)?;
        token.uses = new.uses.unwrap_or(1);
        if !(1..=JOINS_PER_TOKEN).contains(&token.uses) {
            return Err(Error::invalid("uses", format!("expected a number from 1 to {JOINS_PER_TOKEN}")));
        }
        self.store.write(token.insert()).await?;
        let Credential { id, secret, expires_at, .. } = token;
        Ok(JoinToken { id, token: self.site.invitation(secret).to_join_token(), expires_at })
    }

    /// The newest first.
    pub async fn join_tokens(&self, caller: &Caller, paging: &Paging) -> Result<Page<OpenJoinToken>> {
        caller.require(Role::Admin)?;
        let page = open_tokens().and("c.id < ?", paging.cursor::<TokenId>()?);
        let tokens = self.select_tokens(page.then(sql!("ORDER BY c.id DESC LIMIT ?", paging.fetch()?))).await?;
        paging.page(tokens, |token| token.id)
    }

    /// Nodes that have joined with it stay.
    pub async fn revoke_join_token(&self, caller: &Caller, id: TokenId) -> Result<()> {
        caller.require(Role::Admin)?;
        let _changing = self.changing.lock().await;
        if self.select_tokens(open_tokens().and("c.id = ?", Some(id))).await?.is_empty() {
            return Err(Error::not_found(format!("there is no join token {id} that still works")));
        }
        self.store.write(vec![credentials::delete(id)]).await
    }

    async fn select_tokens(&self, select: Statement) -> Result<Vec<OpenJoinToken>> {
        let token = |(id, user, uses, expires_at): (i64, String, i64, i64)| OpenJoinToken {
            id: TokenId(id),
            user,
            uses: uses as u32,
            expires_at: store::time(expires_at),
        };
        Ok(self.store.all(select).await?.into_iter().map(token).collect())
    }

    pub(crate) async fn join(&self, JoinRequest { token, key, name }: JoinRequest) -> Result<Joined> {
        let _changing = self.changing.lock().await;
        if let Ok(known) = self.by_key(&key) {
            return Ok(known);
        }
        let issuer = credentials::holder(&self.store, Kind::Join, &token).await?;
        if !issuer.is_admin() {
            return Err(Error::unauthorized("the join token's issuer is no longer an admin; get another token"));
        }
        if key.reveal().len() < SHORTEST_KEY {
            return Err(Error::bad_request(format!("a node's key has at least {SHORTEST_KEY} characters")));
        }
        let id = NodeId(store::new_id());
        let record = NodeRecord::new(id, self.free_name(id, &name), key.digest());
        self.store.write(vec![credentials::spend(&issuer), record.upsert()]).await?;
        self.dispatcher.change(|state| state.put_node(record));
        self.by_key(&key)
    }

    pub(crate) fn by_key(&self, key: &Secret) -> Result<Joined> {
        let (key, state) = (key.digest(), self.dispatcher.state());
        let record = state.nodes.values().map(|member| &member.record).find(|record| record.key == key);
        record.map(|record| Joined { node: record.id, name: record.name.clone() }).ok_or_else(unknown_key)
    }

    /// Stores what a node says of itself, and begins its session.
    pub(crate) async fn welcome(&self, connection: Connection, hello: Hello) -> Result<()> {
        check(&hello)?;
        let _changing = self.changing.lock().await;
        let mut record = {
            let state = self.dispatcher.state();
            let member = state.nodes.get(&connection.node).ok_or_else(unknown_key)?;
            if member.session.as_ref().is_some_and(|session| session.instance != hello.instance) {
                return Err(Error::conflict(format!(
                    "another agent is connected as node {}; if this machine's disk is a copy of that one's, \
                     empty the agent's data folder and join again",
                    member.record.name
                )));
            }
            member.record.clone().with_inventory(hello.info.clone(), hello.devices.clone())
        };
        record.name = hello.name.as_ref().map_or(record.name, |name| self.free_name(record.id, name));
        record.seen_at = store::now();
        self.store.write(vec![record.upsert()]).await?;
        let users =
            active_users(&self.store, hello.slices.iter().map(|(order, _)| order.user).unique().collect()).await?;
        self.dispatcher.change(|state| {
            let node = record.id;
            state.put_node(record);
            state.connect(connection, &hello);
            state.adopt_slices(node, hello.slices, &users);
        });
        Ok(())
    }

    /// The nearest to `wanted` that is safe in a URL and a shell, and that no other node has.
    fn free_name(&self, node: NodeId, wanted: &str) -> String {
        let words = wanted.split(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c));
        let mut stem = words.filter(|word| !word.is_empty()).join("-").to_ascii_lowercase();
        stem.truncate(STEM_BYTES);
        let stem = Some(stem.trim_matches(['.', '-'])).filter(|stem| !stem.is_empty()).unwrap_or("node");
        let state = self.dispatcher.state();
        let others = state.nodes.values().filter(|other| other.record.id != node);
        let taken: std::collections::HashSet<_> = others.map(|other| &other.record.name).collect();
        let mut names = (1..).map(|number| if number == 1 { stem.to_owned() } else { format!("{stem}-{number}") });
        names.find(|name| !taken.contains(name)).expect("there are more numbers than nodes")
    }
}

fn open_tokens() -> Statement {
    let select = "SELECT c.id, users.name, uses, expires_at
        FROM credentials c JOIN users ON users.id = user_id WHERE kind = ? AND expires_at > ? AND uses > 0";
    sql!(select, Kind::Join, store::now())
}

fn check(hello: &Hello) -> Result<()> {
    let inventory = serde_json::to_vec(&(&hello.info, &hello.devices)).map_err(Error::bad_request)?;
    let excess = if hello.devices.len() > limits::DEVICES_PER_NODE {
        format!("{} devices; choose some with --devices", limits::DEVICES_PER_NODE)
    } else if inventory.len() > limits::INVENTORY_BYTES {
        format!("{} of labels and properties", Size(limits::INVENTORY_BYTES as u64))
    } else if hello.attempts.len() > HELD_ATTEMPTS {
        format!("{HELD_ATTEMPTS} attempts")
    } else if hello.slices.len() > HELD_SLICES {
        format!("{HELD_SLICES} slices")
    } else if hello.descriptions.iter().map(|description| description.len()).sum::<usize>() > DESCRIPTION_BYTES {
        format!("{} of descriptions", Size(DESCRIPTION_BYTES as u64))
    } else if hello.addresses.len() > ADDRESSES {
        format!("{ADDRESSES} addresses")
    } else {
        // What could not be read back, such as properties nested too deeply, would keep the portal from starting.
        return serde_json::from_slice::<serde_json::Value>(&inventory).map(drop).map_err(Error::bad_request);
    };
    Err(Error::bad_request(format!("a node may report no more than {excess}")))
}

pub(super) fn unknown_key() -> Error {
    Error::unauthorized("the portal does not know this node, or an admin removed it; join again with a new token")
}
