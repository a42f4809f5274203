//! The http source: one request is one batch.

mod handler;
mod json;
mod server;
mod text;

use async_trait::async_trait;
use flumen_core::component::{Acknowledge, Claim, Context, Describe, Source, SourcePromise, SourceSettings};
use flumen_core::limits::{MAX_BATCH_BYTES, MAX_EVENT_BYTES};
use flumen_core::settings::{Check, Commas, Millis, Section, Setting};
use flumen_core::{Result, settings};
use flumen_ports::{IpFilter, Ports};
use flumen_tls::ServerTls;
use handler::Handler;
use server::Listening;
use std::num::NonZeroU64;

settings! {
    /// Receives events in HTTP requests.
    pub struct HttpSource as "http" | "org.apache.flume.source.http.HTTPSource" {
        _other_names: OtherNames = "",
        /// The host name or address to listen on. `ServerConnector.host` overrides it.
        bind: String = "bind" or "0.0.0.0",
        /// The port to listen on. `ServerConnector.port` overrides it.
        port: u16 = "port",
        /// `json` takes an array of events, `blob` makes one event of a request, and `lines` one of each line.
        /// Flume's JSONHandler, BlobHandler and BLOBHandler go by their class names.
        handler: Handler = "handler" or "json",
        /// For `blob`: the longest body, in bytes. It cannot exceed 64 MiB.
        max_blob_bytes: NonZeroU64 = "handler.maxBlobLength" or "100000000",
        /// For `blob` and `lines`: query parameters that each request must have.
        mandatory: Option<Commas<String>> = "handler.mandatoryParameters",
        /// The longest body of any request, in bytes. It cannot exceed 128 MiB.
        max_request_bytes: NonZeroU64 = "maxRequestBytes" or "134217728",
        /// The longest request line and headers, in bytes.
        max_head_bytes: NonZeroU64 = "HttpConfiguration.requestHeaderSize" or "8192",
        /// Milliseconds of silence after which a connection is closed. 0 is never.
        idle_timeout: Millis = "ServerConnector.idleTimeout" or "30000",
        /// `delivered` holds each reply until the sinks have the events, so that a memory channel loses nothing.
        acknowledge: Acknowledge = "acknowledge" or "received",
        /// Serves HTTPS. `enableSSL`, `keystorePassword` and `excludeProtocols` are old names of their keys.
        /// `SslContextFactory.needClientAuth` and `SslContextFactory.wantClientAuth` stand for `client-auth`.
        tls: ServerTls = "ssl" or "false",
        /// Admits only the peers that `ipFilterRules` allow.
        filter: IpFilter = "ipFilter" or "false",
    }
    unneeded {
        "QueuedThreadPool.*" => "requests need no threads of their own",
        "ServerConnector.acceptorPriorityDelta" => "requests need no threads of their own",
        "ServerConnector.acceptQueueSize" => "the queue holds 4096 connections",
        "ServerConnector.reuseAddress" => "the port can always be taken again at once",
        "ServerConnector.soLingerTime" => "Flume ignores it too",
        "ServerConnector.stopTimeout" => "the agent has one deadline for stopping",
        "HttpConfiguration.sendServerVersion" => "replies name no server",
        "HttpConfiguration.sendXPoweredBy" => "replies name no server",
        "HttpConfiguration.sendDateHeader" => "replies always have a date",
        "HttpConfiguration.outputBufferSize" => "replies are a few bytes",
        "HttpConfiguration.outputAggregationSize" => "replies are a few bytes",
        "HttpConfiguration.responseHeaderSize" => "replies are a few bytes",
        "HttpConfiguration.headerCacheSize" => "headers are not cached",
        "SslContextFactory.renegotiationAllowed" => "TLS is never renegotiated",
    }
}

/// Moves the values of old names, and of Jetty's, to the keys that they stand for.
#[derive(Clone, Debug)]
struct OtherNames;

impl Setting for OtherNames {
    const EXPECTS: &'static str = "";

    fn read(section: &mut Section, _: &str, _: Option<&str>) -> Option<Self> {
        section.rename("enableSSL", "ssl");
        section.rename("keystorePassword", "keystore-password");
        section.rename("excludeProtocols", "exclude-protocols");
        for (jetty, own, meaning) in [
            ("ServerConnector.host", "bind", None),
            ("ServerConnector.port", "port", None),
            ("SslContextFactory.wantClientAuth", "client-auth", Some("optional")),
            ("SslContextFactory.needClientAuth", "client-auth", Some("required")),
        ] {
            let Some(value) = section.take(jetty) else { continue };
            let has_tls = section.properties.get("ssl").is_some_and(|ssl| ssl.value.eq_ignore_ascii_case("true"));
            if meaning.is_none() || (has_tls && value.eq_ignore_ascii_case("true")) {
                let mut property = section.properties[jetty].clone();
                property.value = meaning.map_or(value, String::from);
                section.properties.insert(own.into(), property);
            }
        }
        Some(Self)
    }
}

impl HttpSource {
    fn max_body_bytes(&self) -> usize {
        let of_blobs = self.max_blob_bytes.get().min(MAX_EVENT_BYTES as u64);
        let of_handler = if self.handler.makes_one_event() { of_blobs } else { MAX_BATCH_BYTES as u64 };
        of_handler.min(self.max_request_bytes.get()) as usize
    }
}

impl Check for HttpSource {
    fn check(&self, section: &mut Section) {
        if self.max_request_bytes.get() > MAX_BATCH_BYTES as u64 {
            section.error("maxRequestBytes", format_args!("must be at most {MAX_BATCH_BYTES}"), "");
        }
        let uses = [
            ("handler.maxBlobLength", self.handler.makes_one_event()),
            ("handler.mandatoryParameters", self.handler.has_mandatory_parameters()),
        ];
        for (key, is_used) in uses {
            if !is_used && section.is_set(key) {
                section.warn(key, "is ignored, as this handler has no such key", "remove it");
            }
        }
    }
}

impl Describe for HttpSource {
    fn place(&self) -> String {
        format!("{}://{}:{}", if self.tls.is_on() { "https" } else { "http" }, self.bind, self.port)
    }

    fn claims(&self) -> Vec<Claim> {
        vec![Claim::Port { key: "port", host: self.bind.clone(), port: self.port }]
    }
}

#[async_trait]
impl SourceSettings for HttpSource {
    fn promise(&self) -> SourcePromise {
        SourcePromise::CannotReplay
    }

    fn waits_for_sinks(&self) -> bool {
        self.acknowledge == Acknowledge::Delivered
    }

    async fn start(&self, context: Context) -> Result<Box<dyn Source>> {
        let ports = Ports::open(&context, &self.bind, &[self.port]).await?.filtered(&self.filter).secured(&self.tls);
        Ok(Box::new(Listening { ports, context, settings: self.clone() }))
    }
}
