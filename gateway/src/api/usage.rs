use std::collections::BTreeSet;

use axum::Json;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use super::App;
use super::auth::{Can, Read};
use super::download::attachment;
use super::extract::{InTenant, Params};
use super::turn::InTurn;
use crate::error::{Error, Result, quoted};
use crate::store::usage::{Grouping, UsageRow, today};

const MAX_ROWS: usize = 100_000;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Period {
    /// The first day, as YYYY-MM-DD in UTC. By default, the first of `to`'s month.
    from: Option<String>,
    /// The last day; today by default.
    to: Option<String>,
    /// Any of `day`, `key`, `harness` and `model`, separated by commas. Without it there is one row.
    group_by: Option<String>,
    #[param(inline)]
    format: Option<Format>,
}

#[derive(PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    Json,
    Csv,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "object", rename = "usage")]
pub struct UsageReport {
    from: String,
    to: String,
    /// When the built-in prices were checked. A call is priced when it is made.
    prices_date: String,
    /// Empty when nothing was used.
    rows: Vec<UsageRow>,
}

/// Read tokens, cost and time
#[utoipa::path(get, path = "/v1/usage", operation_id = "getUsage", tag = "Administration", security(("key" = ["read"])), params(Period, InTenant),
    responses((status = 200, description = "The totals", content((UsageReport = "application/json"), (String = "text/csv")))))]
pub async fn read(
    gateway: App,
    Can(caller, _): Can<Read>,
    _: InTurn,
    Params(period): Params<Period>,
    Params(named): Params<InTenant>,
) -> Result<Response> {
    let actor = caller.acting_in(&gateway.store, named.tenant_id.as_deref()).await?;
    let to = date("to", period.to)?.unwrap_or_else(today);
    let from = date("from", period.from)?.unwrap_or(to.first_of_month());
    if from > to {
        return Err(Error::invalid("from", "'from' is after 'to'."));
    }
    let rows =
        gateway.store.usage(&actor.tenant, (from, to), &groups(period.group_by)?, MAX_ROWS + 1).await?;
    if rows.len() > MAX_ROWS {
        return Err(Error::invalid(
            "group_by",
            format!("A report may have {MAX_ROWS} rows; ask for fewer days or groups."),
        ));
    }
    if period.format == Some(Format::Csv) {
        return Ok(attachment(
            &format!("usage-{from}-{to}.csv"),
            stream::iter([csv(&rows).map(Into::into)]).boxed(),
        ));
    }
    let prices_date = gateway.connections.prices.date().to_owned();
    Ok(Json(UsageReport { from: from.to_string(), to: to.to_string(), prices_date, rows }).into_response())
}

fn date(param: &str, text: Option<String>) -> Result<Option<Date>> {
    let parse =
        |text: String| text.parse().ok().filter(|date: &Date| date.year() >= 0 && date.to_string() == text);
    text.map(|text| {
        parse(text).ok_or_else(|| Error::invalid(param, format!("'{param}' is a date, as YYYY-MM-DD.")))
    })
    .transpose()
}

fn groups(names: Option<String>) -> Result<Vec<Grouping>> {
    let group = |name: &str| match name.to_ascii_lowercase().as_str() {
        "day" => Ok(Grouping::Day),
        "key" => Ok(Grouping::Key),
        "harness" => Ok(Grouping::Harness),
        "model" => Ok(Grouping::Model),
        _ => Err(Error::invalid(
            "group_by",
            format!("Usage is grouped by day, key, harness or model, not {}.", quoted(name)),
        )),
    };
    let names = names.unwrap_or_default();
    let groups = names.split(',').map(str::trim).filter(|name| !name.is_empty()).map(group);
    Ok(groups.collect::<Result<BTreeSet<_>>>()?.into_iter().collect())
}

fn csv(rows: &[UsageRow]) -> Result<Vec<u8>> {
    let fields = |row: &UsageRow| json!(row).as_object().cloned().unwrap_or_default();
    let cell = |value: Value| match value {
        Value::Null => String::new(),
        // A spreadsheet would take it for a formula.
        Value::String(text) if text.starts_with(['=', '+', '-', '@']) => format!("'{text}"),
        Value::String(text) => text,
        number => number.as_f64().unwrap_or_default().to_string(),
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(fields(&UsageRow::default()).keys()).map_err(Error::internal)?;
    rows.iter()
        .try_for_each(|row| writer.write_record(fields(row).into_values().map(cell)))
        .map_err(Error::internal)?;
    writer.into_inner().map_err(Error::internal)
}
