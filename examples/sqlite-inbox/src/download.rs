//! Fetches rendered files from Doquill's API.

use std::{env, path::PathBuf, time::Duration};

use hookward_axum::{BoxError, doquill::RenderSucceeded};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Client, Url, header::HeaderValue};
use tokio::{fs::File, io::AsyncWriteExt};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');
/// Without this, a server that stops answering would occupy a handler slot until the handler's
/// timeout.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Downloads {
    client: Client,
    api: Url,
    authorization: HeaderValue,
    folder: PathBuf,
}

impl Downloads {
    /// Reads `DOQUILL_API_URL`, `DOQUILL_AUTHORIZATION` and `DOWNLOAD_DIR` (default `downloads`).
    pub fn from_env() -> Result<Option<Self>, BoxError> {
        let (api, authorization) =
            match (env::var("DOQUILL_API_URL"), env::var("DOQUILL_AUTHORIZATION")) {
                (Ok(api), Ok(authorization)) if !authorization.trim().is_empty() => {
                    (api, authorization)
                }
                (Err(_), Err(_)) => return Ok(None),
                _ => {
                    return Err(
                        "set both DOQUILL_API_URL and DOQUILL_AUTHORIZATION, or neither".into()
                    );
                }
            };
        let api = api.trim().parse().map_err(|error| format!("DOQUILL_API_URL: {error}"))?;
        let mut authorization: HeaderValue = authorization
            .trim()
            .parse()
            .map_err(|error| format!("DOQUILL_AUTHORIZATION: {error}"))?;
        authorization.set_sensitive(true);
        let folder = PathBuf::from(env::var_os("DOWNLOAD_DIR").unwrap_or("downloads".into()));
        std::fs::create_dir_all(&folder)?;
        let client = Client::builder()
            .connect_timeout(SILENCE_TIMEOUT)
            .read_timeout(SILENCE_TIMEOUT)
            .build()?;
        Ok(Some(Self { client, api, authorization, folder }))
    }

    /// Saves the file as `<file_id>_<filename>`, atomically.
    pub async fn save(&self, render: &RenderSucceeded) -> Result<(), BoxError> {
        let url = format!("{}{}", self.api.as_str().trim_end_matches('/'), render.download_path());
        let request = self.client.get(url).header("authorization", self.authorization.clone());
        let mut response = request.send().await?.error_for_status()?;

        let (file, temporary) = tempfile::NamedTempFile::new_in(&self.folder)?.into_parts();
        let (mut file, mut size) = (File::from_std(file), 0);
        while size <= render.size
            && let Some(chunk) = response.chunk().await?
        {
            size += chunk.len() as u64;
            file.write_all(&chunk).await?;
        }
        if size != render.size {
            return Err(format!(
                "the download does not have the event's size, {} bytes",
                render.size
            )
            .into());
        }
        file.flush().await?;
        file.sync_all().await?;

        // `filename` is untrusted input, so it is sanitized to prevent path traversal.
        let name = format!("{}_{}", utf8_percent_encode(&render.file_id, ESCAPED), render.filename);
        temporary.persist(self.folder.join(sanitize_filename::sanitize(name)))?;
        Ok(File::open(&self.folder).await?.sync_all().await?)
    }
}
