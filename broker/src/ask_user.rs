//! The built-in MCP server, whose one tool puts a question to the user.

use std::sync::Arc;

use axum::extract::Request;
use axum::response::Response;
use terret_protocol::now_ms;
use terret_protocol::question::{self, Question};

use crate::meter::Task;

pub async fn serve(request: Request, task: Option<Arc<Task>>) -> Response {
    let ask = |arguments: &_| {
        let question = Question::asked(arguments, now_ms() / 1000)?;
        task.filter(|task| !task.ended.is_cancelled()).ok_or("no task is running")?.ask(question)?;
        Ok("The question has been put to the user. Your turn ends here, and the answer comes as the next message.".into())
    };
    terret_mcp::serve_tool(request, question::SERVER, question::tool(), ask).await
}
