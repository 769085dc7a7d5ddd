//! Runs the SQL that a site's owner wrote, and learns what it reads.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization, TransactionOperation};
use rusqlite::{Batch, Connection};

use super::rows::passes;
use super::time_limit::TimeLimit;
use super::{PREFIX, quote, run};
use crate::error::{Error, Result};

/// Sees each statement as it is compiled, while the owner's SQL is under way.
pub struct Warden {
    findings: Arc<Mutex<Option<Findings>>>,
    pub time_limit: TimeLimit,
}

#[derive(Default)]
pub struct Findings {
    /// In lower case.
    pub tables_read: BTreeSet<String>,
    pub selects: usize,
    /// The last statement makes or drops something that later ones may depend on.
    defines: bool,
    denied: Option<&'static str>,
}

impl Warden {
    pub fn post(db: &mut Connection, shared_tables: Vec<String>, limit: Duration) -> Result<Warden> {
        let findings = Arc::new(Mutex::new(None::<Findings>));
        let warden = Warden { findings: findings.clone(), time_limit: TimeLimit::install(db, limit)? };
        db.authorizer(Some(move |context: AuthContext| {
            findings.lock().as_mut().map_or(Authorization::Allow, |findings| findings.judge(context, &shared_tables))
        }))?;
        Ok(warden)
    }

    pub fn run_application(&self, db: &Connection, sql: &str) -> Result<()> {
        self.execute(db, sql, false)?;
        // Each run starts as it would on a connection of its own.
        let mut select = db.prepare_cached("SELECT type, name FROM temp.sqlite_schema WHERE type <> 'index'")?;
        let left: Vec<(String, String)> = select.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
        Ok(left
            .iter()
            .try_for_each(|(kind, name)| db.execute_batch(&format!("DROP {kind} IF EXISTS temp.{}", quote(name))))?)
    }

    /// Compiles the application, and leaves the database as it was.
    pub fn check_application(&self, db: &Connection, sql: &str) -> Result<Findings> {
        run(db, "SAVEPOINT rehearsal")?;
        let findings = self.execute(db, sql, true)?;
        db.execute_batch("ROLLBACK TO rehearsal; RELEASE rehearsal")?;
        Ok(findings)
    }

    pub fn check_filter(&self, db: &Connection, table: &str, filter: &str) -> Result<Findings> {
        // A misspelt "column" would otherwise be taken for text, and might let every row out.
        let was_lenient = db.db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML)?;
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        let sql = format!("SELECT 1 FROM {} WHERE {}", quote(table), passes(filter));
        let findings = self.watch(|| Ok(db.prepare(&sql).map(drop)?));
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, was_lenient)?;
        findings
    }

    fn watch(&self, work: impl FnOnce() -> Result<()>) -> Result<Findings> {
        *self.findings.lock() = Some(Findings::default());
        let result = work();
        let findings = self.findings.lock().take().unwrap_or_default();
        findings.denied.map_or(result, |what| Err(Error::Refused(format!("it may not {what}"))))?;
        Ok(findings)
    }

    fn execute(&self, db: &Connection, sql: &str, only_definitions: bool) -> Result<Findings> {
        self.watch(|| self.time_limit.bound("the application", || self.step_through(db, sql, only_definitions)))
    }

    fn step_through(&self, db: &Connection, sql: &str, only_definitions: bool) -> Result<()> {
        let mut statements = Batch::new(db, sql);
        while let Some(mut statement) = statements.next()? {
            let defines = self.findings.lock().as_mut().is_some_and(|findings| std::mem::take(&mut findings.defines));
            if defines || !only_definitions {
                let mut rows = statement.raw_query();
                while rows.next()?.is_some() {}
            }
        }
        Ok(())
    }
}

impl Findings {
    fn judge(&mut self, context: AuthContext, shared_tables: &[String]) -> Authorization {
        use AuthAction::*;
        let is_shared = |table: &str| shared_tables.iter().any(|shared| shared.eq_ignore_ascii_case(table));
        match context.action {
            _ if context.accessor.is_some_and(|trigger| trigger.starts_with(PREFIX)) => {}
            Transaction { operation: TransactionOperation::Rollback } => self.denied = Some("use ROLLBACK"),
            // It already runs in a transaction.
            Transaction { .. } => return Authorization::Ignore,
            Attach { .. } => self.denied = Some("attach another database"),
            DropTable { table_name } | AlterTable { table_name, .. } if is_shared(table_name) => {
                self.denied = Some("drop or alter a shared table")
            }
            Read { table_name, .. } => drop(self.tables_read.insert(table_name.to_ascii_lowercase())),
            Select => self.selects += 1,
            Insert { table_name } | Delete { table_name } => self.defines |= table_name.starts_with("sqlite_"),
            AlterTable { .. } => self.defines = true,
            _ => {}
        }
        if self.denied.is_some() { Authorization::Deny } else { Authorization::Allow }
    }
}
