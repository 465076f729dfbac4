//! Tests that SQLite and PostgreSQL behave alike. Other folders run their own tests on both with
//! [`on_both_databases`].

#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use futures_util::future::join_all;
use muster_rigs::Postgres;
use tempfile::TempDir;

use super::schema::TABLES;
use super::{Database, Row, Value, copy, values};
use crate::config::DatabaseUrl;

/// Generates two tests from each `async fn name(database: Arc<Database>)`: one on SQLite, and one on PostgreSQL.
macro_rules! on_both_databases {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use $crate::database::conformance::{postgres, sqlite};

            #[tokio::test]
            async fn on_sqlite() {
                let (database, _directory) = sqlite();
                super::$name(database).await;
            }

            #[tokio::test]
            async fn on_postgres() {
                let (database, _server) = postgres().await;
                super::$name(database).await;
            }
        }
    )*};
}
pub(crate) use on_both_databases;

pub(crate) fn sqlite() -> (Arc<Database>, TempDir) {
    let directory = TempDir::new().unwrap();
    (
        Database::new(DatabaseUrl::Sqlite(directory.path().join("new/a.sqlite")), None, None),
        directory,
    )
}

pub(crate) async fn postgres() -> (Arc<Database>, Postgres) {
    let server = Postgres::start().await;
    (Database::new(server.url().parse().unwrap(), None, None), server)
}

/// Returns every row of every table, in an order that does not depend on the database.
pub(crate) async fn contents(database: &Arc<Database>) -> Vec<String> {
    let mut all = Vec::new();
    for table in TABLES {
        let show = move |row: &mut Row| {
            Ok(format!(
                "{table} {:?}",
                Vec::from_iter(std::iter::from_fn(|| row.take::<Value>().ok()))
            ))
        };
        all.extend(
            database
                .read(move |it| it.query(&format!("SELECT * FROM {table}"), values![], show))
                .await
                .unwrap(),
        );
    }
    all.sort();
    all
}

/// Copies a database to the other kind and back, and asserts that nothing changes on the way.
pub(crate) async fn assert_survives_a_move(database: &Arc<Database>) {
    let ((file, _directory), (server, _server)) = (sqlite(), postgres().await);
    let order = if matches!(database.url, DatabaseUrl::Sqlite(_)) {
        [server, file]
    } else {
        [file, server]
    };
    copy(database.clone(), order[0].clone(), |_| ()).await.unwrap();
    copy(order[0].clone(), order[1].clone(), |_| ()).await.unwrap();
    assert!(contents(database).await == contents(&order[1]).await);
    let error = copy(database.clone(), order[0].clone(), |_| ()).await.unwrap_err();
    assert!(error.to_string().contains("already has data"), "{error}");
}

on_both_databases!(
    values_come_back_unchanged_and_a_failed_write_leaves_nothing,
    front_ends_that_start_together_migrate_once_and_write_in_turn,
    a_schema_of_a_later_release_is_refused,
);

async fn values_come_back_unchanged_and_a_failed_write_leaves_nothing(database: Arc<Database>) {
    let rows = vec![
        values![u64::MAX >> 1, "'; DROP TABLE kept; -- $1 ? é😀", vec![0, 255]],
        values![0u32, "", Vec::new()],
        vec![Value::Null; 3],
    ];
    let written = rows.clone();
    let fill = database.write(move |it| {
        it.run_script("CREATE TABLE kept (number BIGINT, text TEXT, bytes BYTEA)")?;
        it.execute_each("INSERT INTO kept VALUES ($1, $2, $3)", &written)
    });
    assert_eq!(fill.await.unwrap(), 3);
    let fail =
        database.write(|it| it.run_script("DELETE FROM kept").and(it.run_script("NONSENSE")));
    assert!(fail.await.is_err() && database.is_failing());
    let read = database.read(|it| {
        it.query("SELECT * FROM kept", values![], |row| {
            Ok(vec![row.take()?, row.take()?, row.take()?])
        })
    });
    assert_eq!((read.await.unwrap(), database.is_failing()), (rows, false));

    // The alert stays on through reads, until a write succeeds.
    let gauge = prometheus::IntGauge::new("failing", "failing").unwrap();
    let watched = Database::new(database.url().clone(), None, Some(gauge.clone()));
    assert!(watched.write(|it| it.run_script("NONSENSE")).await.is_err());
    watched.read(|_| Ok(())).await.unwrap();
    let after_read = gauge.get();
    watched.probe().await.unwrap();
    assert_eq!([after_read, gauge.get()], [1, 0]);
}

async fn front_ends_that_start_together_migrate_once_and_write_in_turn(database: Arc<Database>) {
    let add_next_block = async |_| {
        let own = Database::new(database.url.clone(), None, None);
        let add = own.write(|it| {
            let blocks = it.query("SELECT 1 FROM history_blocks", values![], |_| Ok(()))?.len();
            it.execute(
                "INSERT INTO history_blocks VALUES ($1, 'game', $2)",
                values![blocks as u32, vec![]],
            )
        });
        add.await.unwrap()
    };
    assert_eq!(join_all((0..8).map(add_next_block)).await, [1; 8]);
}

async fn a_schema_of_a_later_release_is_refused(database: Arc<Database>) {
    database.write(|it| it.run_script("UPDATE schema_version SET version = 99")).await.unwrap();
    let error = Database::new(database.url.clone(), None, None).read(|_| Ok(())).await.unwrap_err();
    assert!(error.to_string().contains("version 99"), "{error}");
}

#[tokio::test]
async fn a_copy_knows_every_table() {
    let (database, _directory) = sqlite();
    let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'schema_version'";
    assert_eq!(
        database.read(|it| it.query(sql, values![], Row::take::<String>)).await.unwrap(),
        TABLES
    );
}

#[tokio::test]
async fn postgres_over_tls_must_have_a_trusted_certificate() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let server =
        Postgres::start_with_tls(&identity.cert.pem(), &identity.signing_key.serialize_pem()).await;
    let ca = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&ca, identity.cert.pem()).unwrap();
    let works = async |options: &str, is_trusted: bool| {
        let url = format!("{}{options}", server.url()).parse().unwrap();
        Database::new(url, is_trusted.then(|| ca.path().into()), None)
            .read(|_| Ok(()))
            .await
            .is_ok()
    };
    assert!(works("?sslmode=require", true).await && works("?sslmode=verify-full", true).await);
    assert!(!works("?sslmode=require", false).await && !works("", true).await);
}
