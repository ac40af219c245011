use std::mem::take;

use anyhow::{Context, Result, bail, ensure};
use tokio::io::AsyncRead;

use super::format::{DAMAGED, Reader, Record};
use super::{Contents, Summary};
use crate::blobs::{BlobPlace, Blobs, Import};
use crate::store::copying::{Cell, Filling};
use crate::store::schema::Table;
use crate::store::{SCHEMA_VERSION, Store, VALUES_PER_STATEMENT};

const BYTES_PER_INSERT: usize = 4 << 20;

/// Reads a backup through, and fails unless it is whole and unaltered.
pub async fn check(input: impl AsyncRead + Send + Unpin) -> Result<Contents> {
    let (mut reader, mut contents) = (Reader::begin(input).await?, Contents::default());
    while let Some(record) = reader.next().await? {
        contents.count(&record);
        if let Record::Object { size, .. } = record {
            tokio::io::copy(&mut reader.content(size), &mut tokio::io::sink()).await?;
        }
    }
    Ok(contents)
}

/// The rows go into the schema that they came from, which is then migrated as an upgrade would.
pub async fn restore(
    database_url: &str,
    place: &BlobPlace,
    input: impl AsyncRead + Send + Unpin,
) -> Result<Summary> {
    let mut reader = Reader::begin(input).await?;
    let store = Store::connect(database_url).await.context("cannot open the database")?;
    let found = store.schema().await?;
    let mut is_empty = found.version <= reader.schema && (found.version > 0 || found.tables.is_empty());
    for table in &found.tables {
        is_empty = is_empty && !store.has_rows(&table.name).await?;
    }
    ensure!(is_empty, "the database is not empty: restore into a new one, before Terret first starts on it");
    // Two databases that shared objects would delete them from under each other.
    ensure!(
        place.is_empty().await?,
        "the blob store is not empty: restore into a new directory, bucket or prefix"
    );
    let blobs = Blobs::open(place, store.clone())?;

    store.migrate(reader.schema).await?;
    let tables = store.schema().await?.tables;
    let (mut filling, mut import) = (store.fill().await?, blobs.import());
    let contents = match load(&mut reader, &tables, &mut filling, &mut import).await {
        Ok(contents) => contents,
        Err(error) => {
            return Err(match import.undo().await {
                Ok(()) => error.context("nothing was restored"),
                Err(_) => error.context("nothing was restored, but the blob store must be emptied again"),
            });
        }
    };
    filling.commit().await?;
    store.migrate(SCHEMA_VERSION).await?;
    store.finish_restore().await?;
    let master_keys = store.master_keys().await?.in_use().cloned().collect();
    Ok(Summary { contents, master_keys, unsound: Vec::new() })
}

async fn load(
    reader: &mut Reader<impl AsyncRead + Send + Unpin>,
    tables: &[Table],
    filling: &mut Filling,
    import: &mut Import<'_>,
) -> Result<Contents> {
    let (mut contents, mut table) = (Contents::default(), None::<Table>);
    let (mut rows, mut bytes) = (Vec::<Vec<Cell>>::new(), 0);
    loop {
        let record = reader.next().await?;
        let values = rows.len() * rows.first().map_or(0, Vec::len);
        let has_room = values < VALUES_PER_STATEMENT && bytes < BYTES_PER_INSERT;
        if let Some(table) = table.as_ref().filter(|_| !(has_room && matches!(record, Some(Record::Row(_)))))
        {
            let inserted = filling.insert(table, take(&mut rows)).await;
            inserted.with_context(|| {
                format!("cannot fill the table {}; --check tells whether the backup is to blame", table.name)
            })?;
            bytes = 0;
        }
        let Some(record) = record else { break };
        contents.count(&record);
        match record {
            Record::Table { name, columns } => table = Some(find(tables, &name, &columns).context(DAMAGED)?),
            Record::Row(row) if table.as_ref().is_some_and(|table| table.columns.len() == row.len()) => {
                bytes += row.iter().map(weight).sum::<usize>();
                rows.push(row);
            }
            Record::Object { location, size } => import.add(location, size, reader.content(size)).await?,
            _ => bail!(DAMAGED),
        }
    }
    import.finish().await?;
    Ok(contents)
}

/// That table with those columns, in their order.
fn find(tables: &[Table], name: &str, columns: &[String]) -> Option<Table> {
    let table = tables.iter().find(|table| table.name == name)?;
    let column = |name: &String| table.columns.iter().find(|column| column.name == *name).cloned();
    Some(Table { name: table.name.clone(), columns: columns.iter().map(column).collect::<Option<_>>()? })
}

fn weight(cell: &Cell) -> usize {
    if let Cell::Text(text) = cell { text.len() } else { size_of::<i64>() }
}

impl Contents {
    fn count(&mut self, record: &Record) {
        match record {
            Record::Row(_) => self.rows += 1,
            Record::Object { size, .. } => {
                self.objects += 1;
                self.bytes = self.bytes.saturating_add(*size);
            }
            _ => {}
        }
    }
}
