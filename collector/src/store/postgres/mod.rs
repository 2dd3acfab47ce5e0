//! The database that several collectors share. A broken connection is made anew when next needed.

mod tls;
mod url;
mod verifier;

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use postgres::types::{ToSql, Type};
use postgres::{Client, Statement};

pub use self::url::Url;
use super::database::{Access, Database, Row};

const PATIENCE: Duration = Duration::from_secs(5);
/// The server ends the session of a collector that hangs or is cut off, and so frees its locks.
/// A collector stops acting as the leader well before that.
const SESSION: &str = "
    SET idle_session_timeout = '15s';
    SET idle_in_transaction_session_timeout = '15s';
    SET tcp_user_timeout = '15s';
    SET client_min_messages = warning;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'";
const LEADER_LOCK: &str = "SELECT pg_try_advisory_lock('head'::regclass::oid::bigint)";
const SCHEMA_LOCK: &str = "SELECT pg_advisory_xact_lock(hashtext('nodesleuth'), 0)";

pub struct Postgres {
    url: Url,
    session: Option<Session>,
}

struct Session {
    client: Client,
    statements: HashMap<&'static str, Statement>,
    leads: bool,
}

impl Session {
    fn start(url: &Url) -> Result<Self> {
        let mut config = url.config.clone();
        config.application_name("nodesleuth").connect_timeout(PATIENCE);
        config.keepalives_idle(PATIENCE).keepalives_interval(PATIENCE);
        config.tcp_user_timeout(3 * PATIENCE);
        if let Ok(password) = std::env::var("PGPASSWORD")
            && !url.has_password()
        {
            config.password(password);
        }
        let connector = url.tls.build_connector(&mut config)?;
        let mut client = config.connect(connector).context(
            "cannot connect (check the server, the URL, and that sslrootcert or this host trusts \
             the server's certificate)",
        )?;
        client.batch_execute(SESSION).context("PostgreSQL 14 or later is needed")?;
        Ok(Self { client, statements: HashMap::new(), leads: false })
    }
}

impl Postgres {
    pub fn new(url: Url) -> Self {
        Self { url, session: None }
    }

    /// Never connects: the rest of a transaction must not run outside it.
    fn session(&mut self) -> Result<&mut Session> {
        self.session.as_mut().ok_or_else(|| anyhow!("the connection is lost"))
    }

    /// Runs the first statement of a piece of work, on a new connection if the old one is dead.
    fn start<T>(&mut self, first: impl Fn(&mut Client) -> Result<T, postgres::Error>) -> Result<T> {
        if let Some(Ok(answer)) = self.session.as_mut().map(|session| first(&mut session.client)) {
            return Ok(answer);
        }
        self.session = None;
        Ok(first(&mut self.session.insert(Session::start(&self.url)?).client)?)
    }
}

impl Database for Postgres {
    fn begin(&mut self, access: Access) -> Result<()> {
        self.start(|client| {
            client.batch_execute(match access {
                Access::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
                Access::Write => "BEGIN ISOLATION LEVEL READ COMMITTED",
            })
        })
    }

    fn commit(&mut self) -> Result<()> {
        Ok(self.session()?.client.batch_execute("COMMIT")?)
    }

    fn abandon(&mut self) {
        self.session = None;
    }

    fn run(
        &mut self,
        sql: &'static str,
        numbers: &[i64],
        bytes: Option<&[u8]>,
    ) -> Result<Vec<Row>> {
        let Session { client, statements, .. } = self.session()?;
        if !statements.contains_key(sql) {
            statements.insert(sql, client.prepare(sql)?);
        }
        let numbers = numbers.iter().map(|number| number as &(dyn ToSql + Sync));
        let values: Vec<_> = numbers.chain(bytes.iter().map(|bytes| bytes as _)).collect();
        let read = |found: postgres::Row| {
            let mut row = Row::default();
            for (index, column) in found.columns().iter().enumerate() {
                match *column.type_() {
                    Type::BYTEA => row.bytes = found.try_get(index)?,
                    _ => row.numbers.push(found.try_get(index)?),
                }
            }
            Ok(row)
        };
        client.query(&statements[sql], &values)?.into_iter().map(read).collect()
    }

    fn has_tables(&mut self) -> Result<bool> {
        self.start(|client| {
            client.query_one("SELECT to_regclass('head') IS NOT NULL", &[])?.try_get(0)
        })
    }

    fn create_tables(&mut self, schema: &str) -> Result<()> {
        self.start(|client| client.batch_execute(&format!("BEGIN; {SCHEMA_LOCK}; {schema} COMMIT")))
    }

    fn try_to_lead(&mut self) -> Result<bool> {
        self.start(|client| client.batch_execute("SELECT 1"))?;
        let session = self.session()?;
        session.leads = session.leads || session.client.query_one(LEADER_LOCK, &[])?.try_get(0)?;
        Ok(session.leads)
    }

    fn leads(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.leads)
    }
}
