//! Puts one commit, without its history, in an empty workspace.

use terret_protocol::git::is_commit;

use super::{Git, Result, cannot};

/// Files keep the bytes that the commit has, so that a change to them is a change to the commit.
const ATTRIBUTES: &str = "* -text -eol -crlf -ident -filter -working-tree-encoding\n";

impl Git<'_> {
    /// Returns the commit.
    pub async fn check_out(&self, reference: Option<&str>) -> Result<String> {
        let (proxy, url) = (self.proxy.url.as_str(), self.origin.repository.url.as_str());
        match reference {
            // `git clone` takes only a branch's or a tag's short name.
            Some(exact) if is_commit(exact) || exact.starts_with("refs/") || exact == "HEAD" => {
                self.run(&["init", "--quiet", "--template="]).await?;
                self.run(&["fetch", "--quiet", "--depth=1", "--no-tags", "--", proxy, exact]).await?;
                self.run(&["update-ref", "--no-deref", "HEAD", "FETCH_HEAD^{commit}"]).await?;
                self.run(&["remote", "add", "--", "origin", url]).await?;
            }
            name => {
                let branch = name.map(|name| format!("--branch={name}"));
                let mut args = vec!["clone", "--quiet", "--template=", "--depth=1", "--no-checkout"];
                args.extend(branch.as_deref().into_iter().chain(["--", proxy, "."]));
                self.run(&args).await?;
                self.run(&["remote", "set-url", "--", "origin", url]).await?;
            }
        }
        let head = self.output(&["rev-parse", "--verify", "--quiet", "HEAD"], tokio::io::empty()).await?;
        let commit = match head.stdout.trim() {
            "" => return Err("the repository has no commit on its default branch".into()),
            commit if is_commit(commit) => commit.to_owned(),
            _ => return Err("only repositories with SHA-1 object names are supported".into()),
        };
        let cell = self.cell.clone();
        let write =
            move || cell.write_file("workspace/.git/info/attributes".as_ref(), ATTRIBUTES.as_bytes(), false);
        let written = tokio::task::spawn_blocking(write).await.map_err(cannot("configure git"))?;
        written.map_err(cannot("configure git"))?;
        self.run(&["reset", "--quiet", "--hard"]).await?;
        Ok(commit)
    }
}
