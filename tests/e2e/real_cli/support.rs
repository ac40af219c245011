//! What each base can do. One session tours every column, so that a CLI is seldom started.

mod formats;
mod installing;
mod manual;
mod processes;
pub mod rows;
mod tools;
mod tour;

on_each_base!(every_column_holds);

async fn every_column_holds(base: &'static str) {
    tour::Tour::take(rows::row(base)).await;
}
