//! The sink for Elasticsearch and OpenSearch. Each event is created under an id that a replay repeats, so any
//! request may be sent again.

mod bulk;
mod cluster;
mod document;
mod encoder;
mod hosts;
mod index;
mod judge;
mod reply;
mod sink;
mod source;

use async_trait::async_trait;
use cluster::Cluster;
use document::Serializer;
use flumen_core::component::{Context, Describe, Notebook, Sink, SinkPromise, SinkSettings, Trial};
use flumen_core::settings::{Check, Millis, Secret, Section};
use flumen_core::{Result, settings};
use hosts::Hosts;
use index::{IndexName, Indices, NameBuilder};
use std::num::NonZeroU64;
use std::sync::Arc;

/// With the usual batches, a checkpoint comes before more could be under way.
const MAX_CONCURRENT_REQUESTS: u64 = 64;

settings! {
    /// Makes each event a document in Elasticsearch 7 or later, or in OpenSearch.
    pub struct ElasticsearchSink as "elasticsearch" | "org.apache.flume.sink.elasticsearch.ElasticSearchSink" {
        /// The nodes, which take requests in turn. An `https` URL turns TLS on. Unless `client = rest`, a host without
        /// `http://` means its transport port, as in Flume: 9300 to 9399 stand for 9200 to 9299, and none for 9200.
        hosts: Hosts = "hostNames",
        /// `transport` or `rest`. It only decides how `hostNames` is read.
        _client: String = "client" or "transport",
        /// An index, alias or data stream. It may hold escapes such as `%{header}` and `%Y`.
        index_name: IndexName = "indexName" or "flume",
        /// `time` adds the event's day in UTC, as in `flume-2024-01-31`. `simple` adds nothing.
        name_builder: NameBuilder = "indexNameBuilder" or "time",
        /// `logstash` writes `@message`, `@timestamp` and `@fields`; `dynamic` writes `body` and each header; with
        /// `json` the body is the document.
        serializer: Serializer = "serializer" or "logstash",
        /// The most events in a request. Otherwise a request takes what is waiting, up to about 2 MiB.
        batch_size: Option<NonZeroU64> = "batchSize",
        /// How many requests may be under way at once, up to 64.
        concurrent_requests: NonZeroU64 = "concurrentRequests" or "4",
        /// For Basic authentication.
        username: Option<String> = "username",
        /// The user's password.
        password: Option<Secret> = "password",
        /// In place of a user: the `encoded` form of an API key, or `id:api_key`.
        api_key: Option<Secret> = "apiKey",
        /// Milliseconds to wait for a connection.
        connect_timeout: Millis = "connectTimeout" or "5000",
        /// Milliseconds to wait for a reply, plus 10 for each KiB of the request.
        request_timeout: Millis = "requestTimeout" or "90000",
    }
    unneeded {
        "clusterName" => "only the transport client had to name the cluster",
        "indexType" => "documents have had no type since Elasticsearch 7",
    }
    unsupported {
        "ttl" => "documents that expire, since servers now delete whole indices by a lifecycle policy",
    }
}

impl Check for ElasticsearchSink {
    fn check(&self, section: &mut Section) {
        for (key, timeout) in [("connectTimeout", self.connect_timeout), ("requestTimeout", self.request_timeout)] {
            if timeout.0.is_zero() {
                section.error(key, "must be at least 1", "");
            }
        }
        if self.concurrent_requests.get() > MAX_CONCURRENT_REQUESTS {
            section.error("concurrentRequests", format_args!("must be at most {MAX_CONCURRENT_REQUESTS}"), "");
        }
        for key in section.keys_matching("indexNameBuilder.*") {
            section.take(&key);
            let fix = "write escapes such as %Y.%m in indexName, and set indexNameBuilder = simple";
            section.warn(&key, "is ignored, as in Flume", fix);
        }
        if let Err(problem) = Indices::new(self, &section.launch).check() {
            section.error("indexName", problem, "");
        }
        self.check_login(section);
    }
}

impl ElasticsearchSink {
    fn check_login(&self, section: &mut Section) {
        let is_token = |key: &Secret| key.text().bytes().all(|byte| byte.is_ascii_graphic());
        match (&self.username, &self.password, &self.api_key) {
            (None, None, None) => {}
            (Some(_), _, Some(_)) => section.error("apiKey", "cannot be used with username", "remove one of them"),
            (Some(_), None, _) => section.error("password", "is required with username", ""),
            (None, Some(_), _) => section.error("username", "is required with password", ""),
            (Some(name), ..) if name.contains(':') => section.error("username", "must not hold a colon", ""),
            (.., Some(key)) if !is_token(key) => section.error("apiKey", "must be one word, in ASCII", ""),
            _ if self.hosts.assumes_http => {
                let fix = "write https:// before each host, or http:// if that is meant";
                section.error("hostNames", "has a host without a scheme, which would get the login in clear", fix);
            }
            _ if self.hosts.urls.iter().all(|url| url.origin.is_https) => {}
            _ => section.warn("hostNames", "gets the login without TLS", "write https:// before each host"),
        }
    }
}

impl Describe for ElasticsearchSink {
    fn place(&self) -> String {
        format!("{} on {}", self.index_name.text, self.hosts)
    }

    fn batch_size(&self) -> Option<(&'static str, u64)> {
        self.batch_size.map(|size| ("batchSize", size.get()))
    }

    fn trials(&self, context: &Context) -> Vec<Trial> {
        let cluster = Arc::new(Cluster::new(self, context));
        let trial = |(host, url): (usize, &flumen_http::client::Url)| {
            let cluster = cluster.clone();
            Trial::new(format_args!("log in to {}", url.origin), async move { cluster.greet(host).await })
        };
        self.hosts.urls.iter().enumerate().map(trial).collect()
    }
}

#[async_trait]
impl SinkSettings for ElasticsearchSink {
    fn promise(&self) -> SinkPromise {
        SinkPromise::ExactlyOnce
    }

    async fn start(&self, context: Context, notebook: Arc<dyn Notebook>) -> Result<Box<dyn Sink>> {
        let mut indices = Indices::new(self, &context.launch);
        indices.look_up_host(&context.env).await?;
        Ok(Box::new(sink::Indexer::new(self, indices, context, notebook)))
    }
}

#[cfg(test)]
mod tests;
